// Building the page. Whatever comes from the server goes in as text, never as markup.

export const byId = (id) => document.getElementById(id);

/** element("span.muted", "text", child) */
export function element(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  made.append(...children.filter((child) => child !== null));
  return made;
}

/** Leaves unchanged text alone, so that a selection lasts and a screen reader stays quiet. */
export function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** A figure in a list of them, which is made when it is first set. */
export function setTile(list, id, label, value, note) {
  let tile = byId(id);
  if (!tile) {
    tile = element("div.card", element("dt.muted", label), element("dd.value"), element("dd.muted"));
    tile.id = id;
    list.append(tile);
  }
  setText(tile.children[1], value);
  setText(tile.children[2], note);
}

export const bar = () => element("span.bar", element("span"));

export function fill(someBar, share) {
  someBar.firstChild.style.width = `${100 * Math.min(share || 0, 1)}%`;
}
