import type { RunData } from "../report-data.js";

type Child = Node | string | false | undefined;
type Attributes = Record<string, string | number | boolean | undefined>;

function fill<Made extends Element>(element: Made, attributes: Attributes, children: Child[]): Made {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

/** An element. Strings among its children become text, never markup. */
export function html<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes = {},
  ...children: Child[]
): HTMLElementTagNameMap[Tag] {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag: string, attributes: Attributes = {}, ...children: Child[]): SVGElement {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function button(label: string, attributes: Attributes, onClick: () => void): HTMLButtonElement {
  const element = html("button", { type: "button", ...attributes }, label);
  element.onclick = onClick;
  return element;
}

/** A run's name, after a dot of its colour. */
export function runLabel({ name, color }: RunData): HTMLElement {
  const dot = html("i", { class: "dot" });
  dot.style.background = color;
  return html("span", { class: "run", title: name }, dot, html("bdi", {}, name));
}

export function table(head: Node[], rows: Node[]): HTMLElement {
  const element = html("table", {}, html("thead", {}, html("tr", {}, ...head)), html("tbody", {}, ...rows));
  return html("div", { class: "scroll" }, element);
}
