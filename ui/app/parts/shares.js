// Labelled bars; see charts.py.

export default function ({ data, parentElement }) {
  const span = (textContent) => make("span", { textContent });
  const cells = data.rows.flatMap(([name, share, figure]) => {
    const bar = make("div");
    bar.style.setProperty("--share", `${100 * share}%`);
    return [span(name), bar, span(figure)];
  });
  parentElement.querySelector("main").replaceChildren(...cells);
}
