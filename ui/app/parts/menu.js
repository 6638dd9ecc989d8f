// The menu and the tab's history; see menu.py. An address is a URL's path with its parameters.

const SCROLLS_KEPT = 100;

const here = () => location.pathname + location.search;
const scroller = () => document.querySelector(".stMain");

// What the tab remembers through a reload: each page's last address, each address's scroll
// position, the last page that is in the menu, and the last move that the server asked for.
function recall(collection) {
  const key = `graindex-${collection}`;
  const stored = JSON.parse(sessionStorage.getItem(key));
  return { key, addresses: {}, scrolls: {}, wayBack: null, move: null, ...stored };
}

function keep(memory) {
  memory.scrolls = Object.fromEntries(Object.entries(memory.scrolls).slice(-SCROLLS_KEPT));
  sessionStorage.setItem(memory.key, JSON.stringify(memory));
}

// Streamlit's own page switch makes two history entries. It follows this one as it follows Back.
function open(address) {
  if (address !== here()) history.pushState(null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}

// A page arrives piece by piece, so its scroll position is held until the user does something.
function followScrolling(tab) {
  const { dataset } = document.documentElement;
  let held;
  const restore = () => {
    if (dataset.returningTo === here()) scroller().scrollTop = held;
  };
  const hold = () => {
    held = tab.memory.scrolls[here()] ?? 0;
    dataset.returningTo = here();
    restore();
  };
  const note = () => {
    if (dataset.returningTo === here()) return;
    delete tab.memory.scrolls[here()]; // Which puts it last, among those that are kept.
    tab.memory.scrolls[here()] = scroller().scrollTop;
  };
  const release = () => {
    delete dataset.returningTo;
    note();
  };
  new ResizeObserver(restore).observe(document.querySelector(".stMainBlockContainer"));
  scroller().addEventListener("scroll", note, { passive: true });
  addEventListener("popstate", hold);
  addEventListener("pagehide", () => keep(tab.memory));
  for (const type of ["wheel", "pointerdown", "keydown"]) {
    addEventListener(type, release, { capture: true, passive: true });
  }
  hold();
}

function link(text, address, isCurrent) {
  const onclick = (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    open(address);
  };
  return make("a", { href: address, textContent: text, ariaCurrent: isCurrent || null, onclick });
}

const row = (className, ariaLabel, links) => make("nav", { className, ariaLabel }, ...links);

export default function ({ data, parentElement }) {
  const { pages, move } = data;
  const page = pages[data.current];
  const isFirst = !window.graindexHistory;
  const tab = (window.graindexHistory ??= {});
  if (tab.collection !== data.collection) {
    Object.assign(tab, { collection: data.collection, memory: recall(data.collection) });
  }
  if (isFirst) followScrolling(tab);
  const { memory } = tab;

  if (move && move.id !== memory.move) {
    memory.move = move.id;
    delete memory.scrolls[move.address];
    return open(move.address);
  }
  if (page.path !== location.pathname) return; // The browser has moved on since this run began.

  memory.addresses[page.path] = data.address;
  // A page outside the menu leads back to where it was opened from, which its entry keeps.
  if (page.job) memory.wayBack = { title: page.title, address: data.address };
  else memory.wayBack = history.state?.wayBack ?? memory.wayBack;
  if (!page.job) history.replaceState({ wayBack: memory.wayBack }, "");
  const back = memory.wayBack ?? { title: pages[0].title, address: `/${location.search}` };

  // A link leads to a page as it was left, but starts the current page afresh.
  const addressOf = (one) => (one !== page && memory.addresses[one.path]) || one.path;
  const jobs = [...new Set(pages.map(({ job }) => job).filter(Boolean))];
  const entries = jobs.map((job) =>
    link(job, addressOf(pages.find((one) => one.job === job)), job === page.job));
  const siblings = pages.filter(({ job }) => job === page.job);
  const below = page.job
    ? siblings.map((one) => link(one.title, addressOf(one), one === page))
    : [link(`← ${back.title}`, back.address)];

  const logo = make("img", { alt: "", src: `data:image/svg+xml,${encodeURIComponent(data.icon)}` });
  const rows = [row("jobs", "Menu", [logo, ...entries])];
  if (siblings.length > 1 || !page.job) rows.push(row("pages", page.job ?? "Way back", below));
  // Replacing a link between the press and the release of a click would lose that click.
  const root = parentElement.querySelector("main");
  if (root.innerHTML !== rows.map((one) => one.outerHTML).join("")) root.replaceChildren(...rows);
}
