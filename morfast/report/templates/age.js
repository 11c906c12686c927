// If the schedule stops, its last page remains, and a reader must not mistake that page for a current one.
"use strict";

for (const banner of document.querySelectorAll("#age")) {
  const DAY_MS = 86_400_000;
  const ageDays = Math.floor((Date.now() - Number(banner.dataset.writtenMs)) / DAY_MS);
  banner.querySelector("span").textContent = `This report is ${ageDays} days old, and says nothing of the time since.`;
  banner.hidden = ageDays < 2;
}
