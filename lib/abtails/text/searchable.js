// Called each time the table is drawn. The library sorts a blank as the lowest number, searches for just what was typed
// or pasted, and does not put the rows whose names match before those that match on a date.
function () {
  const order = this.dataTableExt.type.order, table = this.api(), box = table.table().container();
  const packed = box.closest(".searchable-table").querySelector("script.details");
  if (packed) {
    table.rows({page: "current"}).every(function () {
      const name = this.node().cells[0];
      Object.assign(name, {tabIndex: 0, role: "button", ariaExpanded: String(this.child.isShown())});
    });
  }
  if (this.data("started")) return;
  this.data("started", true);

  const by = sign => (a, b) => (a === "") - (b === "") || sign * (a - b);
  Object.assign(order, {"rank-asc": by(1), "rank-desc": by(-1)});
  const search = box.querySelector(".dt-search input"), own = search.cloneNode();
  search.replaceWith(own);
  const plain = text => text.replace(/[‘’]/g, "'").replace(/[…·,()“”"]/g, " ");
  const words = () => plain(own.value).toLowerCase().split(/\s+/);
  const named = name => words().every(word => name.toLowerCase().includes(word));
  this.dataTableExt.order["names-first"] = () => table.column(0, {order: "index"}).data().map(name => +!named(name));
  const last = table.columns().count() - 1;
  own.addEventListener("input", () => table.search(plain(own.value)).order([[last, "asc"]]).draw());

  let details;
  const unpack = () => {
    const bytes = Uint8Array.from(atob(packed.textContent), each => each.charCodeAt(0));
    return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  };
  const toggle = async event => {
    const name = event.target.closest("tr")?.querySelector(":scope > td[aria-expanded]");
    if (!name || (event.type == "keydown" && !["Enter", " "].includes(event.key))) return;
    event.preventDefault();
    const row = table.row(name.parentNode), all = await (details ??= unpack());
    row.child.isShown() ? row.child.hide() : row.child(`<div>${all[row.index()]}</div>`, "opened").show();
    name.ariaExpanded = String(row.child.isShown());
  };
  for (const type of ["click", "keydown"]) box.addEventListener(type, toggle);
}
