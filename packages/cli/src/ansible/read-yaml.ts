import { ProblemList } from '@trueup/language/site/problem-list';
import { formatSiteProblem } from '@trueup/language/site/site-files';
import { quote } from '@trueup/language/site/wording';
import { type Entry, isEmpty, type Node, TreeReader } from '@trueup/language/yaml/yaml-tree';
import { TrueupError } from '@trueup/shared/errors';
import type { Json } from '@trueup/shared/json';
import { type AnsibleGroup, type AnsibleInventory, type Layered, refusal, type Spot } from './ansible-inventory.ts';
import { ValueCarrier } from './carry-values.ts';

export interface AnsibleYaml {
  /** Left out for an empty file. */
  root?: Node;
  isJson: boolean;
}

function isJsonText(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

export function parseAnsibleYaml(file: string, text: string): AnsibleYaml | TrueupError {
  const problems = new ProblemList();
  const documents = problems.gather(() => new TreeReader(problems, 'foreign').read(file, text));
  if (!documents) return new TrueupError('invalid-inventory', problems.errors.map(formatSiteProblem).join('\n'));
  const [root, second] = documents.filter((document) => !isEmpty(document));
  if (second) return refusal(second.place, 'Ansible reads one YAML document in a file. Remove the "---" above this.');
  return { ...(root ? { root } : {}), isJson: isJsonText(text) };
}

function entriesOf(node: Node | undefined, what: string): Map<string, Entry> {
  if (node === undefined || isEmpty(node)) return new Map();
  if (node.kind !== 'map') throw refusal(node.place, `${what} must be a map of "key: value" lines.`);
  return node.entries;
}

export function variablesOf(
  { root, isJson }: AnsibleYaml,
  inventory: AnsibleInventory,
): { key: string; value: Json | undefined; spot: Spot }[] {
  if (root?.kind === 'list' && root.items.length === 0) return [];
  return [...entriesOf(root, 'Variables')].map(([key, { place, node }]) => ({
    key,
    value: new ValueCarrier(inventory, key, isJson).yaml(node),
    spot: place,
  }));
}

/** In place of a map of names, there may be one name. */
function namesOf(node: Node, key: string): Map<string, Entry> {
  if (node.kind !== 'scalar' || typeof node.value !== 'string') return entriesOf(node, quote(key));
  return new Map([[node.value, { place: node.place, node: { ...node, value: null } }]]);
}

class YamlReader {
  constructor(
    private readonly inventory: AnsibleInventory,
    private readonly isJson: boolean,
  ) {}

  group(name: string, { place, node }: Entry): AnsibleGroup | undefined {
    if (node.kind !== 'map' && !isEmpty(node)) {
      return this.inventory.note(place, `${quote(name)} was left out, as Ansible does: a group must be a map.`);
    }
    const group = this.inventory.group(name);
    for (const [key, entry] of entriesOf(node, 'A group')) {
      if (key === 'vars') this.variables([group], entry.node);
      else if (key === 'hosts') this.hosts(group, entry.node);
      else if (key === 'children') this.children(group, entry.node);
      else this.inventory.note(entry.place, `${quote(key)} was left out: a group has "hosts", "vars" and "children".`);
    }
    return group;
  }

  private children(parent: AnsibleGroup, node: Node): void {
    for (const [name, entry] of namesOf(node, 'children')) {
      const child = this.group(name, entry);
      if (child) this.inventory.addChild(parent, child, entry.place);
    }
  }

  private hosts(group: AnsibleGroup, node: Node): void {
    for (const [pattern, entry] of namesOf(node, 'hosts')) {
      this.variables(this.inventory.addHosts(pattern, group, entry.place), entry.node);
    }
  }

  private variables(owners: Layered[], root: Node): void {
    for (const { key, value, spot } of variablesOf({ root, isJson: this.isJson }, this.inventory)) {
      for (const owner of owners) this.inventory.setVariable(owner, key, value, spot);
    }
  }
}

export function readYaml({ root, isJson }: AnsibleYaml, inventory: AnsibleInventory): void {
  const reader = new YamlReader(inventory, isJson);
  for (const [name, entry] of entriesOf(root, 'An inventory')) reader.group(name, entry);
}
