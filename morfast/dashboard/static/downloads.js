// The report's links to its tables have no query, so this gives them the period of the page.
"use strict";

for (const link of document.querySelectorAll("a[download]")) link.search = location.search;
