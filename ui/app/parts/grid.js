// The thumbnail grid; see grid.py. Users' text only ever goes into `textContent` and attributes.

const ICONS = {
  search: "M10.5 4a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13zM15.5 15.5 20 20",
  info: "M12 3a9 9 0 1 0 0 18 9 9 0 0 0 0-18zM12 11v6M12 7.4v.2",
  why: "M8.5 8.5a3.5 3.5 0 1 1 5 3.2c-1 .5-1.5 1.3-1.5 2.8M12 18.5v.2",
  plus: "M12 5v14M5 12h14",
  minus: "M5 12h14",
  tick: "m5 12.5 4.5 4.5L19 7.5",
  cross: "m6 6 12 12M18 6 6 18",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
};

const drawing = (viewBox, d) => shape("svg", { viewBox }, shape("path", { d }));
const icon = (name) => drawing("0 0 24 24", ICONS[name]);

function iconButton(title, name, onclick) {
  return make("button", { title, ariaLabel: title, onclick }, icon(name));
}

async function copy(text, button) {
  // Browsers offer the clipboard to localhost, but not to a visitor over plain HTTP.
  if (!navigator.clipboard) return window.prompt("Copy this:", text);
  await navigator.clipboard.writeText(text);
  button.querySelector("svg")?.replaceWith(icon("tick"));
  setTimeout(() => button.querySelector("svg")?.replaceWith(icon("copy")), 1200);
}

// Moves the image so that its square shows the whole box, and returns the box's outline.
function frameBox(image, { size: [width, height], box: [x, y, across, down] }) {
  const side = Math.max(Math.min(width, height), across, down);
  const start = (middle, length) =>
    (length < side ? (length - side) / 2 : Math.min(Math.max(middle - side / 2, 0), length - side));
  const [left, top] = [start(x + across / 2, width), start(y + down / 2, height)];
  const share = (length) => `${(100 * length) / side}%`;
  Object.assign(image.style,
    { left: share(-left), top: share(-top), width: share(width), height: share(height) });
  const svg = drawing(`${left} ${top} ${side} ${side}`, `M${x} ${y}h${across}v${down}h${-across}z`);
  svg.classList.add("outline");
  return svg;
}

export default function (component) {
  const { data: { received, ...data }, parentElement } = component;
  const post = sender(component);
  const root = parentElement.querySelector("main");
  const { tiles } = data;
  const content = JSON.stringify(data, (key, value) => (key === "picture" ? value.length : value));
  if (root.content === content) return;
  const firstId = tiles[0]?.id;
  // A new page of tiles is seen from its top, unless menu.js is restoring the scroll position.
  const address = location.pathname + location.search;
  const isNew = root.content && root.address !== address && root.firstId !== firstId;
  const isReturn = document.documentElement.dataset.returningTo === address;
  if (isNew && !isReturn && root.getBoundingClientRect().top < 0) root.scrollIntoView();
  Object.assign(root, { content, address, firstId, className: data.layout });

  const selectable = data.onSelection.length > 0 || data.labels !== null;
  // The paths of the selected tiles by id, on any page of the list.
  const list = location.pathname + JSON.stringify(data.list);
  if (root.list !== list) Object.assign(root, { list, selected: new Map() });
  const { selected } = root;
  const add = ({ id, path }) => selected.set(id, path);
  let anchor = 0;
  const send = (event, ids) => post({ ...event, ids });

  function select(change) {
    change();
    figures.forEach((figure, place) => {
      const isSelected = selected.has(tiles[place].id);
      figure.classList.toggle("selected", isSelected);
      figure.querySelector(".select")?.setAttribute("aria-pressed", isSelected);
    });
    root.classList.toggle("selecting", selected.size > 0);
    const elsewhere = selected.size - tiles.filter(({ id }) => selected.has(id)).length;
    count.textContent = `${selected.size} selected${elsewhere ? `, ${elsewhere} not on this page` : ""}`;
  }

  function toggle(place, event) {
    const range = tiles.slice(Math.min(anchor, place), Math.max(anchor, place) + 1);
    select(() => {
      if (event.shiftKey && selected.size) range.forEach(add);
      else if (!selected.delete(tiles[place].id)) add(tiles[place]);
    });
    anchor = place;
  }

  function sendSelection(event) {
    send(event, [...selected.keys()]);
    select(() => selected.clear());
  }

  function addTools(frame, place) {
    if (frame.querySelector(".tools")) return;
    const { id, path, isDone } = tiles[place];
    const tools = (isDone ? [] : data.buttons).map(({ action, title, icon }) =>
      iconButton(title, icon, () => send({ action }, [id])));
    if (data.layout !== "tiny") {
      tools.push(iconButton("Copy path", "copy", (event) => copy(path, event.currentTarget)));
    }
    frame.append(make("div", { className: "tools" }, ...tools));
  }

  const canHover = matchMedia("(hover: hover)").matches;
  const figures = tiles.map((tile, place) => {
    const onclick = (event) => {
      const isSelecting = selected.size || event.shiftKey || event.ctrlKey || event.metaKey;
      if (selectable && isSelecting) toggle(place, event);
      else send({ action: data.click.action }, [tile.id]);
    };
    const title = `${data.click.title}: ${tile.name}`;
    const image = make("img", { src: tile.picture, alt: "", draggable: false, decoding: "async" });
    const picture = make("button", { className: "picture", title, ariaLabel: title, onclick }, image);
    const frame = make("div", { className: tile.isDone ? "frame done" : "frame" }, picture);
    if (tile.box) frame.append(frameBox(image, tile));
    if (tile.badge) frame.append(make("span", { className: "badge", textContent: tile.badge }));
    if (data.layout === "map") return make("figure", {}, frame);

    // Building every tile's buttons up front is slow, so they are built when a tile is reached.
    frame.onpointerenter = picture.onfocus = () => addTools(frame, place);
    if (selectable) {
      frame.append(make("button", {
        className: "select", title: "Select", ariaLabel: "Select", onclick: (e) => toggle(place, e),
      }));
    }
    if (!canHover) addTools(frame, place);
    if (data.layout === "tiny") return make("figure", {}, frame);

    return make("figure", {}, frame, make("figcaption", {},
      make("span", { className: "name", textContent: tile.name, title: tile.path }),
      make("span", { className: "note", textContent: tile.note, title: tile.note }),
      make("span", { className: "figure", textContent: tile.figure }),
      make("span", { className: "detail", textContent: tile.detail })));
  });

  const button = (textContent, onclick) => make("button", { textContent, onclick, type: "button" });
  const count = make("strong");
  const bar = make("form", { className: "bar" }, count);
  if (data.labels !== null) {
    const field = make("input", { placeholder: "Label", ariaLabel: "Label", required: true });
    field.setAttribute("list", "labels");
    field.value = root.querySelector(".bar input")?.value ?? "";
    const known = data.labels.map((value) => make("option", { value }));
    bar.append(field, make("datalist", { id: "labels" }, ...known),
      make("button", { textContent: "Set label", className: "primary" }),
      button("Reset label", () => sendSelection({ label: "" })));
    bar.onsubmit = (event) => {
      event.preventDefault();
      sendSelection({ label: field.value });
    };
  }
  const paths = () => [...selected.values()].join("\n");
  bar.append(
    ...data.onSelection.map(({ action, title }) => button(title, () => sendSelection({ action }))),
    button("Copy paths", (event) => copy(paths(), event.currentTarget)),
    button(`Select these ${tiles.length}`, () => select(() => tiles.forEach(add))),
    button("Clear", () => select(() => selected.clear())));
  // Streamlit cannot see that a key is typed into a shadow root, and would take it for a shortcut.
  root.onkeydown = root.onkeyup = root.onkeypress = (event) => {
    event.stopPropagation();
    if (event.key === "Escape") select(() => selected.clear());
  };

  const sheet = make("div", { className: "tiles" }, ...figures);
  if (data.columns) sheet.style.setProperty("--columns", data.columns);
  root.replaceChildren(sheet, bar);
  select(() => {});
}
