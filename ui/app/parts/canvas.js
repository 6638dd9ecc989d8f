// One large image; see canvas.py. Shapes are drawn in pixels of the original.

const LEAST_DRAG = 8; // In screen pixels. Less is a click.
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const line = ({ points, width, colour }) =>
  shape("path", { class: "stroke", d: `M${points.join("L")}h0`, stroke: colour, "stroke-width": width });

export default function (component) {
  const { data, parentElement } = component;
  const send = sender(component);
  const root = parentElement.querySelector("main");
  const [width, height] = data.size;
  if (root.url !== data.url) {
    const show = (url) => (root.style.backgroundImage = url ? `url("${url}")` : "none");
    Object.assign(root, { url: data.url, unsent: [] });
    show(data.thumbnail);
    const sharp = make("img", { src: data.url });
    sharp.decode().then(() => root.url === data.url && show(data.url), () => {});
  }
  Object.assign(root, { role: data.hasHandles ? "group" : "img", ariaLabel: data.name, className: data.tool ?? "" });
  Object.assign(root.style, {
    aspectRatio: `${width} / ${height}`,
    maxWidth: `calc(${data.height} * ${width / height})`,
    backgroundSize: `${100 / data.repeat}% ${100 / data.repeat}%`,
  });

  root.svg ??= root.appendChild(shape("svg", { preserveAspectRatio: "none" }));
  root.svg.setAttribute("viewBox", `0 0 ${width} ${height}`);
  if (!root.held) root.corners = data.corners;

  function draw(box, ...strokes) {
    const { svg, corners } = root;
    const unsent = root.unsent.flatMap(({ event }) => event.stroke ?? []);
    svg.replaceChildren(...[...data.strokes, ...unsent, ...strokes].map(line));
    if (data.overlay) {
      svg.prepend(shape("image", { href: data.overlay, width, height, preserveAspectRatio: "none" }));
    }
    const boxed = box && `M${box[0]} ${box[1]}h${box[2]}v${box[3]}h${-box[2]}z`;
    const d = boxed || (corners && `M${corners.join("L")}z`);
    if (d) {
      svg.append(shape("path", { class: "shade", d: `M0 0H${width}V${height}H0z${d}` }),
        shape("path", { class: "edge", d }));
    }
    root.handles?.forEach((handle, place) => {
      handle.hidden = Boolean(boxed) || !corners || !data.hasHandles;
      const [x, y] = corners?.[place] ?? [0, 0];
      Object.assign(handle.style, { left: `${(100 * x) / width}%`, top: `${(100 * y) / height}%` });
    });
  }

  if (data.hasHandles) {
    root.handles ??= [1, 2, 3, 4].map((number) =>
      root.appendChild(make("button", { ariaLabel: `Corner ${number}` })));
    root.handles.forEach(listenTo);
  }
  draw(data.box);

  function listenTo(handle, place) {
    const move = (point) => {
      root.held = true;
      root.corners = root.corners.with(place, point);
      draw(null);
    };
    const drop = () => {
      if (root.held) send({ corners: root.corners });
      root.held = false;
    };
    handle.onpointerdown = (event) => {
      event.stopPropagation();
      handle.setPointerCapture(event.pointerId);
    };
    handle.onpointermove = (event) => handle.hasPointerCapture(event.pointerId) && move(pointOf(event));
    handle.onkeydown = (event) => {
      if (!ARROWS[event.key]) return;
      event.preventDefault();
      const step = Math.ceil(width / root.clientWidth);
      move(root.corners[place].map((at, axis) =>
        Math.min(Math.max(at + step * ARROWS[event.key][axis], 0), data.size[axis])));
    };
    handle.onlostpointercapture = handle.onkeyup = drop;
  }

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
    if (data.tool === "brush") draw(data.box, { ...data.brush, points: root.points });
  };
  root.onpointercancel = () => {
    root.points = null;
    draw(data.box);
  };
  root.onpointerup = () => {
    const { points } = root;
    if (!points) return;
    root.points = null;
    const inside = ([x, y]) => [Math.min(x, width - 1), Math.min(y, height - 1)];
    if (data.tool === "brush") {
      send({ stroke: { ...data.brush, points: points.map(inside) } });
      return draw(data.box);
    }
    const dragged = boxOf(points);
    const shorter = Math.min(dragged[2], dragged[3]) * (root.clientWidth / width);
    const isDrag = data.tool === "box" && shorter >= LEAST_DRAG;
    draw(isDrag ? dragged : null);
    if (!isDrag && data.takesClicks) send({ click: inside(points[0]) });
    else if (isDrag || data.box) send({ box: isDrag ? dragged : null });
  };
}
