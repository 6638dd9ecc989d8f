// Goes before every component's script; see component.py.

const AT_REST = "[data-test-connection-state=CONNECTED][data-test-script-state=notRunning]";
const RETRY_MS = 1000;

function make(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// Gives the function that sends an event to the app. Streamlit drops one that is sent while the app
// is away, or that another overtakes, so each stays in `root.unsent` and goes again until it arrives.
function sender({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector("main");
  root.unsent = (root.unsent ?? []).filter(({ time }) => time > data.received);

  function retryLater() {
    clearTimeout(root.retry);
    root.retry = setTimeout(() => {
      if (!root.isConnected || !root.unsent.length) return;
      // Sending would start a run that is under way afresh.
      if (document.querySelector(AT_REST)) setTriggerValue("event", root.unsent);
      retryLater();
    }, RETRY_MS);
  }

  return (event) => {
    // The clock is coarse, and no two events may have the same time.
    root.time = Math.max(performance.now(), (root.time ?? 0) + 0.01);
    root.unsent.push({ time: root.time, event });
    setTriggerValue("event", root.unsent);
    retryLater();
  };
}
