// Runs in an issued page, after the shared chart library and before any chart is drawn. See shared_library.py.
"use strict";

{
  const main = document.querySelector("main");
  const originalMain = main.cloneNode(true);

  /** Downloads the page with the library inline, so that it needs no other file. */
  const saveSelfContainedPage = () => {
    const root = document.documentElement.cloneNode(true);
    root.querySelector("main").replaceWith(originalMain.cloneNode(true));
    const [libraryScript, thisScript] = root.querySelectorAll(".shared-library");
    libraryScript.removeAttribute("src");
    libraryScript.textContent = `(${loadPlotly})();`;
    thisScript.remove();
    // Plotly adds these when it loads, and would not fill them again.
    root.querySelectorAll('[id^="plotly.js-style"], #js-plotly-tester').forEach((element) => element.remove());
    const link = document.createElement("a");
    link.href = URL.createObjectURL(new Blob([`<!doctype html>\n${root.outerHTML}`], { type: "text/html" }));
    link.download = `${main.querySelector("h1").textContent}.html`;
    link.click();
  };

  const notice = document.createElement("p");
  if (window.Plotly) {
    const button = document.createElement("button");
    button.textContent = "Save as one file";
    button.addEventListener("click", saveSelfContainedPage);
    notice.className = "note screen-only";
    notice.append(button, " to send this issued page on its own, with its charts.");
  } else {
    main.querySelectorAll("figure").forEach((figure) => (figure.hidden = true));
    notice.className = "banner unknown";
    notice.textContent =
      "This page was taken out of its issued report, so it has its text and tables but no charts. " +
      "To get them, open it there and choose “Save as one file”.";
  }
  main.querySelector("header").after(notice);
}
