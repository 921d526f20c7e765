// A click is lost if its element is replaced or moved between the press and the release, so drawing waits for the release.

// A release can go unseen, and must not stop the page for good.
const longestPress = 10_000;

let pressed;
let release = () => {};

export const released = () => pressed;

function press() {
  release();
  pressed = new Promise((resolve) => {
    release = resolve;
    setTimeout(resolve, longestPress);
  });
}

// The slider is drawn as it is dragged.
addEventListener('pointerdown', (event) => event.target.type !== 'range' && press(), true);
addEventListener('keydown', (event) => event.key === ' ' && !event.repeat && event.target.matches('button, summary') && press(), true);

// The click follows the release, in the same task.
for (const name of ['pointerup', 'pointercancel', 'contextmenu', 'keyup']) addEventListener(name, () => setTimeout(release), true);
