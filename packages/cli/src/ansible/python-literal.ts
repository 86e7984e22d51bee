import type { Json } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';

class NotALiteral extends Error {}

const digits = '\\d(?:_?\\d)*';
const float = new RegExp(
  `(?:(?:${digits})?\\.${digits}|${digits}\\.)(?:e[+-]?${digits})?|${digits}e[+-]?${digits}`,
  'iy',
);
const integer = /0x(?:_?[\da-f])+|0o(?:_?[0-7])+|0b(?:_?[01])+|[1-9](?:_?\d)*|0(?:_?0)*/iy;
const string = /([ubr]|br|rb)?('''|"""|'|")((?:\\.|(?!\2)[^\\])*)\2/iy;
const escapes: Record<string, string> = { a: '\x07', b: '\b', f: '\f', n: '\n', r: '\r', t: '\t', v: '\v' };

function unescaped(text: string): string {
  return text.replace(/\\(x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|[0-7]{1,3}|.)/g, (whole, code: string) => {
    if (/^[0-7]/.test(code)) return String.fromCodePoint(Number.parseInt(code, 8));
    const point = Number.parseInt(code.slice(1), 16);
    if (point <= 0x10ffff) return String.fromCodePoint(point);
    if (/^[xuUN]/.test(code)) throw new NotALiteral();
    return escapes[code] ?? (`\\'"`.includes(code) ? code : whole);
  });
}

class LiteralReader {
  private at = 0;

  constructor(
    private readonly text: string,
    private readonly number: (value: number, typed: string) => Json,
  ) {}

  whole(): Json {
    return this.tuple(/(#.*)?$/y, 0, false);
  }

  private take(pattern: RegExp): RegExpExecArray | null {
    while (this.text[this.at] === ' ' || this.text[this.at] === '\t') this.at++;
    pattern.lastIndex = this.at;
    const match = pattern.exec(this.text);
    if (match) this.at = pattern.lastIndex;
    return match;
  }

  private sequence<Item>(close: RegExp, item: () => Item): { items: Item[]; hasComma: boolean } {
    const items: Item[] = [];
    let hasComma = false;
    while (!this.take(close)) {
      items.push(item());
      if (this.take(/,/y)) hasComma = true;
      else if (this.take(close)) break;
      else throw new NotALiteral();
    }
    return { items, hasComma };
  }

  private tuple(close: RegExp, depth: number, mayBeEmpty: boolean): Json {
    const { items, hasComma } = this.sequence(close, () => this.value(depth + 1));
    if (items.length === 0 && !mayBeEmpty) throw new NotALiteral();
    return items[0] === undefined || hasComma ? items : items[0];
  }

  private pair(depth: number): [string, Json] {
    const key = this.value(depth);
    if ((typeof key === 'object' && key !== null) || !this.take(/:/y)) throw new NotALiteral();
    return [String(key), this.value(depth)];
  }

  private value(depth: number): Json {
    if (depth > limits.siteDepth) throw new NotALiteral();
    if (this.take(/\(/y)) return this.tuple(/\)/y, depth, true);
    if (this.take(/\[/y)) return this.sequence(/\]/y, () => this.value(depth + 1)).items;
    if (this.take(/\{/y)) return Object.fromEntries(this.sequence(/\}/y, () => this.pair(depth + 1)).items);
    const word = this.take(/True|False|None/y)?.[0];
    if (word) return word === 'None' ? null : word === 'True';
    const parts: string[] = [];
    for (let match = this.take(string); match; match = this.take(string)) {
      const [, prefix = '', , body = ''] = match;
      parts.push(/r/i.test(prefix) ? body : unescaped(body));
    }
    if (parts.length > 0) return parts.join('');
    const sign = this.take(/[+-]/y)?.[0] ?? '';
    const typed = (this.take(float) ?? this.take(integer))?.[0];
    if (typed === undefined) throw new NotALiteral();
    return this.number(Number(typed.replaceAll('_', '')) * (sign === '-' ? -1 : 1), sign + typed);
  }
}

/** An INI inventory's value is a Python literal if it can be read as one, and text otherwise. */
export function pythonLiteral(text: string, number: (value: number, typed: string) => Json): Json {
  try {
    // The first reading only finds out whether it is one, so that `number` never sees a part of `10.0.0.1`.
    new LiteralReader(text, (value) => value).whole();
    return new LiteralReader(text, number).whole();
  } catch (error) {
    if (error instanceof NotALiteral || error instanceof RangeError) return text;
    throw error;
  }
}
