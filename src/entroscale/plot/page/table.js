// The table of the selected rows, on the page and in a file.

const PAGE_ROWS = 50;
const LONG_TEXT = 30;
const PLAIN_NUMBER = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

// An apostrophe keeps a spreadsheet from running text as a formula.
function cell(value) {
  if (typeof value === "number") return Number.isNaN(value) ? "" : String(value);
  const text = /^(\s*[=+\-@]|[\t\r])/.test(value) && !PLAIN_NUMBER.test(value) ? `'${value}` : value;
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function download(blob, suffix) {
  const href = URL.createObjectURL(blob);
  const stem = document.title.replace(/\.\w{1,7}$/, "").replace(/[^\p{L}\p{N}]+/gu, "-").slice(0, 60);
  element("a", { href, download: `${stem}-${suffix}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

class RowTable {
  constructor(onChoose) {
    this.onChoose = onChoose;
    byId("previous").onclick = () => this.turnTo(this.start - PAGE_ROWS);
    byId("next").onclick = () => this.turnTo(this.start + PAGE_ROWS);
    // Excel takes a file for UTF-8 only if it starts with a byte-order mark.
    byId("download").onclick = () => download(new Blob(["\ufeff", this.text(",")], { type: "text/csv" }), "rows.csv");
    byId("copy").onclick = () => this.copy();
  }

  show(rows, columns) {
    Object.assign(this, { rows, columns });
    byId("copy").textContent = "Copy";
    const headings = columns.map((column) => {
      const sorter = element("button", { className: "plain", title: `Sort by ${column.name}` }, shortened(column.name, 40));
      const heading = element("th", { className: column.isNumber ? "number" : "", scope: "col" }, sorter);
      sorter.onclick = () => this.sort(column, heading);
      return heading;
    });
    byId("rows").replaceChildren(element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}));
    this.turnTo(0);
  }

  sort({ order }, heading) {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of heading.parentNode.children) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    const compare = (a, b) => Number.isNaN(a) - Number.isNaN(b) || sign * ((a > b) - (a < b));
    this.rows = this.rows.slice().sort((a, b) => compare(order(a), order(b)));
    this.turnTo(0);
  }

  turnTo(start) {
    const shown = [...this.rows.subarray(start, start + PAGE_ROWS)];
    const lines = shown.map((row) => {
      const cells = this.columns.map(({ text, isNumber }, place) => {
        const content = shortened(text(row), 500);
        const className = isNumber ? "number" : content.length > LONG_TEXT ? "long" : "";
        return element("td", { className }, place ? content : element("button", { className: "plain" }, content));
      });
      return element("tr", { onclick: () => this.onChoose(row) }, ...cells);
    });
    this.start = start;
    byId("rows").tBodies[0].replaceChildren(...lines);
    byId("range").textContent = shown.length ? `${counted(start + 1)}–${counted(start + shown.length)}` : "";
    byId("previous").disabled = start === 0;
    byId("next").disabled = start + PAGE_ROWS >= this.rows.length;
    byId("scroller").scrollTop = 0;
  }

  text(separator) {
    const line = (value) => `${this.columns.map((column) => cell(value(column))).join(separator)}\r\n`;
    return line(({ name }) => name) + Array.from(this.rows, (row) => line(({ value }) => value(row))).join("");
  }

  // Tabs paste into a spreadsheet's cells. Unlike navigator.clipboard, this works in a notebook.
  copy() {
    const fill = (event) => {
      event.clipboardData.setData("text/plain", this.text("\t"));
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    byId("copy").textContent = document.execCommand("copy") ? "Copied" : "Not copied";
    document.removeEventListener("copy", fill);
  }
}
