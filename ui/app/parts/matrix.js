// A confusion matrix; see charts.py.

export default function (component) {
  const { data: { names, counts }, parentElement } = component;
  const send = sender(component);
  const heading = (name, className) => make("span", { textContent: name, title: name, className });
  const rows = counts.flatMap((row, i) => {
    const total = row.reduce((sum, count) => sum + count, 0);
    const cells = row.map((count, j) => {
      if (!count) return make("div");
      const title = `${names[i]} taken for ${names[j]}: ${count}`;
      const cell = make("button", { textContent: count, title, ariaLabel: title });
      cell.className = i === j ? "right" : "wrong";
      cell.style.setProperty("--strength", `${25 + (50 * count) / total}%`);
      cell.onclick = () => send([i, j]);
      return cell;
    });
    return [heading(names[i], "row"), ...cells];
  });
  const root = parentElement.querySelector("main");
  root.style.setProperty("--size", names.length);
  root.replaceChildren(make("span"), ...names.map((name) => heading(name, "column")), ...rows);
}
