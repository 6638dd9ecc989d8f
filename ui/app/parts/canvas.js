// One large image; see canvas.py. Shapes are drawn in pixels of the original.

const LEAST_DRAG = 8; // In screen pixels. Less is a click.

function shape(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

const line = ({ points, width, colour }) =>
  shape("path", { class: "stroke", d: `M${points.join("L")}h0`, stroke: colour, "stroke-width": width });

export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector("main");
  const [width, height] = data.size;
  if (root.url !== data.url) {
    const show = (url) => (root.style.backgroundImage = url ? `url("${url}")` : "none");
    root.url = data.url;
    show(data.thumbnail);
    const sharp = Object.assign(new Image(), { src: data.url });
    sharp.decode().then(() => root.url === data.url && show(data.url), () => {});
  }
  Object.assign(root, { role: "img", ariaLabel: data.name, className: data.tool ?? "" });
  Object.assign(root.style, {
    aspectRatio: `${width} / ${height}`,
    maxWidth: `calc(${data.height} * ${width / height})`,
    backgroundSize: `${100 / data.repeat}% ${100 / data.repeat}%`,
  });

  const svg = shape("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" });
  root.replaceChildren(svg);

  function draw(box, ...strokes) {
    svg.replaceChildren(...[...data.strokes, ...strokes].map(line));
    if (data.overlay) {
      svg.prepend(shape("image", { href: data.overlay, width, height, preserveAspectRatio: "none" }));
    }
    if (!box) return;
    const d = `M${box[0]} ${box[1]}h${box[2]}v${box[3]}h${-box[2]}z`;
    svg.append(shape("path", { class: "shade", d: `M0 0H${width}V${height}H0z${d}` }),
      shape("path", { class: "edge", d }));
  }
  draw(data.box);

  function pointOf({ clientX, clientY }) {
    const frame = root.getBoundingClientRect();
    const along = (share, length) => Math.round(Math.min(Math.max(share, 0), 1) * length);
    return [along((clientX - frame.left) / frame.width, width),
      along((clientY - frame.top) / frame.height, height)];
  }

  function boxOf(points) {
    const [[x0, y0], [x1, y1]] = [points[0], points.at(-1)];
    return [Math.min(x0, x1), Math.min(y0, y1), Math.abs(x1 - x0), Math.abs(y1 - y0)];
  }

  // The gesture lives on the element, so that a rerun in the middle of it does not end it.
  root.onpointerdown = (event) => {
    if (!data.tool || event.button) return;
    root.setPointerCapture(event.pointerId);
    root.points = [pointOf(event)];
  };
  root.onpointermove = (event) => {
    if (!root.points) return;
    root.points.push(pointOf(event));
    if (data.tool === "box") draw(boxOf(root.points));
    else draw(data.box, { ...data.brush, points: root.points });
  };
  root.onpointercancel = () => {
    root.points = null;
    draw(data.box);
  };
  root.onpointerup = () => {
    const { points } = root;
    if (!points) return;
    root.points = null;
    if (data.tool === "brush") {
      const inside = ([x, y]) => [Math.min(x, width - 1), Math.min(y, height - 1)];
      return setTriggerValue("event", { points: points.map(inside) });
    }
    const dragged = boxOf(points);
    const isDrag = Math.min(dragged[2], dragged[3]) * (root.clientWidth / width) >= LEAST_DRAG;
    draw(isDrag ? dragged : null);
    if (isDrag || data.box) setTriggerValue("event", { box: isDrag ? dragged : null });
  };
}
