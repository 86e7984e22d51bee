import { quote } from '@trueup/language/site/wording';
import { type Entry, type Node, plainValue } from '@trueup/language/yaml/yaml-tree';
import type { Json } from '@trueup/shared/json';
import { type AnsibleInventory, refusal, type Spot } from './ansible-inventory.ts';

// Ansible reads YAML 1.1, in which more things are booleans and numbers than in a site.
const yes = /^(yes|Yes|YES|true|True|TRUE|on|On|ON)$/;
const no = /^(no|No|NO|false|False|FALSE|off|Off|OFF)$/;
const decimal = /^([-+]?(0|[1-9][\d_]*)|[-+]?\d[\d_]*\.[\d_]*([eE][-+]\d+)?|\.\d[\d_]*([eE][-+]\d+)?)$/;
const otherBase = /^[-+]?(0b[01_]+|0[0-7_]+|0x[\da-fA-F_]+)$/;
const base60 = /^[-+]?([1-9][\d_]*(:[0-5]?\d)+|\d[\d_]*(:[0-5]?\d)+\.[\d_]*)$/;
const timestamp =
  /^(\d{4})-(\d\d?)-(\d\d?)(?:[Tt]|[ \t]+)(\d\d?)(:\d\d:\d\d)(?:\.(\d*))?[ \t]*(Z|[-+]\d\d?(?::\d\d)?)?$/;

function yamlNumber(text: string): number | undefined {
  const sign = text.startsWith('-') ? -1 : 1;
  const digits = text.replace(/^[-+]|_/g, '');
  if (decimal.test(text)) return sign * Number(digits);
  if (otherBase.test(text)) return sign * Number(digits.replace(/^0(?=\d)/, '0o'));
  if (/^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/.test(text)) return Number.NaN;
  return base60.test(text) ? sign * digits.split(':').reduce((sum, part) => sum * 60 + Number(part), 0) : undefined;
}

/** In the form in which Ansible prints it. */
function isoTimestamp(text: string): string | undefined {
  const [, year, month = '', day = '', hour = '', rest, fraction = '', zone] = timestamp.exec(text) ?? [];
  if (year === undefined) return undefined;
  const two = (digits: string): string => digits.padStart(2, '0');
  const micros = fraction.slice(0, 6).padEnd(6, '0');
  const [hours = '0', minutes = '00'] = zone === 'Z' ? [] : (zone?.slice(1).split(':') ?? []);
  const offset = zone === undefined ? '' : `${zone.startsWith('-') ? '-' : '+'}${two(hours)}:${minutes}`;
  return `${year}-${two(month)}-${two(day)}T${two(hour)}${rest}${Number(micros) > 0 ? `.${micros}` : ''}${offset}`;
}

/** Turns one variable's value into what Ansible makes of it, and notes where that may surprise. */
export class ValueCarrier {
  constructor(
    private readonly inventory: AnsibleInventory,
    private readonly variable: string,
    /** Ansible reads a file as JSON if it can, and there `1e3` is a number. */
    private readonly isJson = false,
  ) {}

  number(value: number, typed: string, spot: Spot): Json {
    const number = value === 0 ? 0 : value;
    if (plainValue(String(number)) !== number) {
      this.note(spot, `has the number ${typed}, which a site can hold only as text.`);
      return typed;
    }
    if (String(number) !== typed)
      this.note(spot, `has ${typed}, which Ansible reads as ${number}. So it is ${number}.`);
    return number;
  }

  /** Notes the templates in a value. */
  inspect(value: Json, spot: Spot): Json {
    if (typeof value === 'object') for (const inner of Object.values(value ?? {})) this.inspect(inner, spot);
    else if (/\{[{%]/.test(String(value))) this.note(spot, 'holds a template, which stays text. Move it to "vars".');
    return value;
  }

  yaml(node: Node): Json | undefined {
    if (node.tag === '!vault' || node.tag === '!vault-encrypted') {
      return this.note(node.place, 'is a vault value, and was left out. Store it with "trueup secret set".');
    }
    if (node.tag !== undefined && node.tag !== '!unsafe') {
      return this.note(node.place, `has the tag ${quote(node.tag)}, and was left out.`);
    }
    switch (node.kind) {
      case 'scalar':
        if (node.tag === undefined) return this.inspect(node.plain ? this.plain(node) : node.value, node.place);
        this.inventory.unsafe.add(node.text);
        return node.text;
      case 'list':
        return node.items.map((item) => this.yaml(item) ?? null);
      case 'map': {
        const entries = [...node.entries].map(([key, entry]) => [this.key(key, entry), this.yaml(entry.node)]);
        return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
      }
      case 'broken':
        throw refusal(node.place, 'This is not valid YAML.');
    }
  }

  private key(text: string, { plain, place }: Entry): string {
    return plain ? String(this.plain({ text, place })) : text;
  }

  private plain({ text, place }: { text: string; place: Spot }): Json {
    if (plainValue(text) === null) return null;
    if (yes.test(text) || no.test(text)) return yes.test(text);
    const number = this.isJson ? Number(text) : yamlNumber(text);
    return number === undefined ? (isoTimestamp(text) ?? text) : this.number(number, text, place);
  }

  private note(spot: Spot, sentence: string): undefined {
    this.inventory.note(spot, `The variable ${quote(this.variable)} ${sentence}`);
  }
}
