// Hands a file that is pasted, or dropped anywhere, to the page's uploader if it has just one.

function soleUploader() {
  const inputs = document.querySelectorAll("[data-testid=stFileUploader] input[type=file]");
  return inputs.length === 1 ? inputs[0] : null;
}

function handOver(event, { files }) {
  const input = soleUploader();
  if (!input || !files.length || event.target.closest?.("[data-testid=stFileUploader]")) return;
  event.preventDefault();
  document.activeElement.blur(); // Which sends any words that were typed first.
  const chosen = new DataTransfer();
  for (const file of input.multiple ? files : [files[0]]) chosen.items.add(file);
  input.files = chosen.files;
  input.dispatchEvent(new Event("change", { bubbles: true }));
}

export default function () {
  window.ondragover = (event) => {
    if (soleUploader() && event.dataTransfer.types.includes("Files")) event.preventDefault();
  };
  window.ondrop = (event) => handOver(event, event.dataTransfer);
  document.onpaste = (event) => {
    // Cells that are copied from a spreadsheet come as text, and also as a picture of themselves.
    const { types } = event.clipboardData;
    const isTyping = event.composedPath()[0].matches?.("input, textarea");
    if (isTyping && types.includes("text/plain") && types.includes("text/html")) return;
    handOver(event, event.clipboardData);
  };
}
