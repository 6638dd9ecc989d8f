// A clip, from one of its shots; see player.py.

// Each of the two ways of playing gives the element to show, `play(isShot)` and `stop()`.
function fromFile(data, onFailure) {
  const video = make("video", { controls: true, playsInline: true, ariaLabel: data.name, poster: data.still });
  let end = Infinity;
  // A browser may play the sound of a clip whose pictures it cannot decode.
  video.onloadedmetadata = () => video.videoWidth || onFailure();
  video.onerror = onFailure;
  video.onpause = () => (end = Infinity);
  function watch(_, { mediaTime }) {
    // Pause on the shot's last frame, which is known by how long the one before it lasted.
    const step = Math.min(Math.max(mediaTime - (watch.last ?? mediaTime), 0), 0.1);
    watch.last = mediaTime;
    if (mediaTime + 1.5 * step >= end) video.pause();
    video.requestVideoFrameCallback(watch);
  }
  video.requestVideoFrameCallback?.(watch);
  // `time` is rounded down to a millisecond, and a browser shows the frame that has begun by then.
  const key = data.time + 0.001;
  video.src = `${data.file}#t=${key}`;
  return {
    element: video,
    play(isShot) {
      video.currentTime = isShot ? data.shot[0] + 0.001 : key;
      [end, watch.last] = [isShot ? data.shot[1] : Infinity, null];
      video.play().catch(() => {});
    },
    stop: () => video.pause(),
  };
}

function fromFrames(data, onFailure) {
  const image = make("img", { src: data.still, alt: data.name });
  const stop = () => (image.src = data.still);
  image.onerror = () => image.src.includes(data.frames) && (stop(), onFailure());
  return {
    element: image,
    play: (isShot) => (image.src = `${data.frames}?${isShot ? "shot&" : ""}again=${Date.now()}`),
    stop,
  };
}

export default function ({ data, parentElement }) {
  const root = parentElement.querySelector("main");
  if (root.url !== data.frames) {
    root.screen?.stop();
    root.url = data.frames;
    const note = make("span", { role: "status" });
    const button = (textContent, onclick) => make("button", { textContent, onclick });
    const bar = make("div");
    bar.append(
      button(`▶ Play from ${data.clock}`, () => root.screen.play(false)),
      button("▶ Play the shot", () => root.screen.play(true)),
      button("■ Stop", () => root.screen.stop()),
      note,
    );
    function show(screen) {
      const [width, height] = data.size;
      Object.assign(screen.element.style, { aspectRatio: `${width} / ${height}`, maxWidth: `calc(${data.height} * ${width / height})` });
      root.screen = screen;
      root.replaceChildren(screen.element, bar);
    }
    const showFrames = () => show(fromFrames(data, () => (note.textContent = "It cannot be played just now.")));
    if (data.file) {
      show(fromFile(data, () => {
        if (root.url !== data.frames) return;
        note.textContent = "This browser lacks its codec, so it plays without sound.";
        showFrames();
      }));
    } else showFrames();
  }
  // A stream would run on after its page has been left.
  return () => setTimeout(() => root.isConnected || root.screen.stop());
}
