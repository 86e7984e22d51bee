import { booleanOf } from '@trueup/language/schema/conform';
import { quote } from '@trueup/language/site/wording';
import { isJsonObject } from '@trueup/shared/json';
import { Document, Scalar, visit } from 'yaml';
import { type AnsibleGroup, type AnsibleInventory, formatNote, type Variables } from './ansible-inventory.ts';
import type { SitePlan } from './plan-site.ts';

function countKeys(layers: Variables[]): Map<string, number> {
  const counts = new Map<string, number>();
  for (const layer of layers) for (const key of layer.keys()) counts.set(key, (counts.get(key) ?? 0) + 1);
  return counts;
}

function withoutEmpty(parts: Record<string, unknown[] | Map<string, unknown> | number | undefined>): object {
  const isFilled = (part: unknown): boolean =>
    part instanceof Map ? part.size > 0 : Array.isArray(part) ? part.length > 0 : part !== undefined;
  return Object.fromEntries(Object.entries(parts).filter(([, part]) => isFilled(part)));
}

/** Ansible allows names for groups that a site doesn't. */
function namesOf(inventory: AnsibleInventory, file: string): Map<AnsibleGroup, string> {
  const taken = new Set(inventory.groups.keys());
  return new Map(
    [...inventory.groups.values()].map((group) => {
      const stem = group.name.slice(0, 120).replace(/^[.-]|[^\w.-]|^$/g, '_');
      if (stem === group.name && stem !== '__proto__') return [group, stem];
      let name = stem;
      for (let copy = 2; taken.has(name); copy++) name = `${stem}_${copy}`;
      taken.add(name);
      inventory.note({ file }, `The group ${quote(group.name)} is now named ${quote(name)}.`);
      return [group, name];
    }),
  );
}

export function writeSite(plan: SitePlan, inventory: AnsibleInventory, source: string): string {
  const document = new Document(undefined, { aliasDuplicateObjects: false });
  const setters = countKeys([plan.data, ...plan.groups.map(({ data }) => data)]);

  /** `own` is how many of the counted layers this one is. */
  function dataOf(variables: Variables, own: number): Map<string, unknown> {
    const entries = [...variables].flatMap(([key, value]): [string, unknown][] => {
      const overrides = variables !== plan.data && (setters.get(key) ?? 0) > own;
      // A value that was left out must not let the one that it overrode show through.
      if (value === undefined) return overrides ? [[key, null]] : [];
      const node = document.createNode(value);
      // Ansible replaces a map where a site would merge it.
      if (overrides && isJsonObject(value)) node.tag = '!replace';
      return [[key, node]];
    });
    return new Map(entries);
  }

  const names = namesOf(inventory, source);
  const groups = plan.groups.map(({ group, hosts, priority, data }): [string, object] => {
    const children = [...group.children].map((child) => names.get(child));
    return [names.get(group) ?? group.name, withoutEmpty({ hosts, groups: children, priority, data: dataOf(data, 1) })];
  });
  const hosts = [...plan.hosts]
    .map(([name, variables]) => [name, { data: dataOf(variables, 0) }] as const)
    .filter(([, { data }]) => data.size > 0);
  const site = withoutEmpty({ data: dataOf(plan.data, 1), groups: new Map(groups), hosts: new Map(hosts) });
  document.contents = document.createNode(site, { aliasDuplicateObjects: false });

  visit(document, {
    Scalar(position, node) {
      if (typeof node.value !== 'string') return;
      const isSafe = /^[A-Za-z_/][\w./@-]*$/.test(node.value) && booleanOf(node.value) === undefined;
      if (!isSafe) node.type = Scalar.QUOTE_DOUBLE;
      if (position !== 'key' && inventory.unsafe.has(node.value)) node.tag = '!raw';
    },
  });
  const notes = [...inventory.notes.values()].map((note) => `#   ${formatNote(note)}\n`);
  const header = `# Imported from an Ansible inventory.${notes.length > 0 ? ' To look into:' : ''}\n${notes.join('')}`;
  return `${header}\n${document.toString({ lineWidth: 0, doubleQuotedAsJSON: true })}`;
}
