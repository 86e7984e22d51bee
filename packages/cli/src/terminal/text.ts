import picocolors from 'picocolors';

export type Style = 'bold' | 'dim' | 'red' | 'green' | 'yellow' | 'cyan' | 'magenta';

/** One line for people. A string never carries styling, so text from a host or a site can't either. */
export type Text = string | { style: Style; text: Text } | Text[];

const styled =
  (style: Style) =>
  (text: Text): Text => ({ style, text });

export const bold = styled('bold');
export const dim = styled('dim');
export const red = styled('red');
export const green = styled('green');
export const yellow = styled('yellow');
export const cyan = styled('cyan');

const colours = picocolors.createColors(true);

/** Control characters but the tab, and those that break a line or reorder the text around them. */
const unsafe = /[^\P{Cc}\t]|[\u2028\u2029\p{Bidi_Control}]/gu;

const unicodeEscape = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`;

export function neutralise(text: string): string {
  if (!/[^ -~]/.test(text)) return text;
  return text.replace(unsafe, (character) => ({ '\n': '\\n', '\r': '\\r' })[character] ?? unicodeEscape(character));
}

export function render(text: Text, colour: boolean): string {
  if (typeof text === 'string') return neutralise(text);
  if (Array.isArray(text)) return text.map((part) => render(part, colour)).join('');
  const inner = render(text.text, colour);
  return colour && inner !== '' ? colours[text.style](inner) : inner;
}

/** JSON.stringify leaves some characters raw that a terminal acts on. Escaped, they parse to the same value. */
export function renderJson(value: unknown, indent?: number): string {
  return JSON.stringify(value, null, indent).replace(unsafe, (each) => (each === '\n' ? each : unicodeEscape(each)));
}

/** Splits text that is meant to have several lines, such as a command's output. */
export function linesOf(text: string): string[] {
  return text === '' ? [] : text.replace(/\n$/, '').split('\n');
}

export function indent(lines: Text[], spaces = 2): Text[] {
  return lines.map((line) => (line === '' ? line : [' '.repeat(spaces), line]));
}

/** A message after a lead. Its further lines are indented, so that none can pass for a line of the command's own. */
export function hanging(lead: Text, message: string): Text[] {
  const [first = '', ...rest] = linesOf(message);
  return [[lead, first], ...indent(rest, 4)];
}

/** Joins the blocks that aren't empty, with a blank line between them. */
export function paragraphs(...blocks: Text[][]): Text[] {
  return blocks.filter((block) => block.length > 0).flatMap((block, at) => (at === 0 ? block : ['', ...block]));
}

/** A heading over indented lines, or nothing when there are none. */
export function section(heading: Text, lines: Text[]): Text[] {
  return lines.length === 0 ? [] : [bold(heading), ...indent(lines)];
}
