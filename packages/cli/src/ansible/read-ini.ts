import { quote, suggest } from '@trueup/language/site/wording';
import { type AnsibleGroup, type AnsibleInventory, type Layered, refusal, type Spot } from './ansible-inventory.ts';
import { ValueCarrier } from './carry-values.ts';
import { pythonLiteral } from './python-literal.ts';

/** Splits as Python's shlex does: quotes join, a backslash escapes, and `#` ends the line. */
function wordsOf(line: string, spot: Spot): string[] {
  const words: string[] = [];
  let isInWord = false;
  for (const [piece, single, double, escaped] of line.matchAll(
    /'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|[^'"\\# \t]+|./gs,
  )) {
    if (piece === '#') break;
    if (/^['"\\]$/.test(piece)) throw refusal(spot, `This line has a ${piece} that nothing closes or follows.`);
    const isSpace = piece === ' ' || piece === '\t';
    const text = single ?? double?.replace(/\\(["\\])/g, '$1') ?? escaped ?? piece;
    if (!isSpace) words.push((isInWord ? words.pop() : '') + text);
    isInWord = !isSpace;
  }
  return words;
}

class IniReader {
  private group: AnsibleGroup;
  private kind = 'hosts';
  /** Groups that were named, and that no section has defined yet. */
  private readonly awaited = new Map<string, Spot>();

  constructor(private readonly inventory: AnsibleInventory) {
    this.group = inventory.ungrouped;
  }

  line(text: string, spot: Spot): void {
    const [, name, kind = 'hosts'] = /^\[([^:\]\s]+)(?::(\w+))?\]\s*(?:#.*)?$/.exec(text) ?? [];
    if (name !== undefined) this.section(name, kind, spot);
    else if (/^\[.*\]$/.test(text)) throw refusal(spot, 'A section is written [name], [name:vars] or [name:children].');
    else if (this.kind === 'hosts') this.hosts(text, spot);
    else if (this.kind === 'children') this.child(text, spot);
    else
      this.assign(
        [this.group],
        text.replace(/^([^=]*)=\s*/, (_, key: string) => `${key.trim()}=`),
        spot,
      );
  }

  finish(): void {
    for (const [name, spot] of this.awaited) {
      const defined = [...this.inventory.groups.keys()].filter((each) => !this.awaited.has(each));
      throw refusal(spot, `No section defines the group ${quote(name)}.${suggest(name, defined)}`);
    }
  }

  private mention(name: string, spot: Spot): AnsibleGroup {
    if (!this.inventory.groups.has(name)) this.awaited.set(name, spot);
    return this.inventory.group(name);
  }

  private section(name: string, kind: string, spot: Spot): void {
    const kinds = ['hosts', 'vars', 'children'];
    if (!kinds.includes(kind)) throw refusal(spot, `There is no section kind ${quote(kind)}.${suggest(kind, kinds)}`);
    this.group = this.mention(name, spot);
    this.kind = kind;
    if (kind !== 'vars') this.awaited.delete(name);
  }

  private child(text: string, spot: Spot): void {
    const name = /^([^:\]\s]+)\s*(?:#.*)?$/.exec(text)?.[1];
    if (name === undefined) throw refusal(spot, `A group's name belongs here, not ${quote(text)}.`);
    this.inventory.addChild(this.group, this.mention(name, spot), spot);
  }

  private hosts(text: string, spot: Spot): void {
    const [pattern = '', ...assignments] = wordsOf(text, spot);
    if (pattern === '---' || /[^:]:$/.test(pattern)) {
      throw refusal(spot, 'This looks like YAML, but the file is not a valid YAML inventory, or is not named .yml.');
    }
    const hosts = this.inventory.addHosts(pattern, this.group, spot);
    for (const assignment of assignments) this.assign(hosts, assignment, spot);
  }

  private assign(owners: Layered[], assignment: string, spot: Spot): void {
    const equals = assignment.indexOf('=');
    if (equals < 0) throw refusal(spot, `A variable is written key=value, not ${quote(assignment)}.`);
    const key = assignment.slice(0, equals);
    const carrier = new ValueCarrier(this.inventory, key);
    const literal = pythonLiteral(assignment.slice(equals + 1), (value, typed) => carrier.number(value, typed, spot));
    carrier.inspect(literal, spot);
    for (const owner of owners) this.inventory.setVariable(owner, key, literal, spot);
  }
}

export function readIni(file: string, text: string, inventory: AnsibleInventory): void {
  const reader = new IniReader(inventory);
  for (const [index, line] of text.split('\n').entries()) {
    if (/^[^#;]/.test(line.trim())) reader.line(line.trim(), { file, line: index + 1 });
  }
  reader.finish();
}
