// Importing reads an inventory's INI and YAML sources as Ansible does (`read-sources.ts`), chooses groups and priorities that
// give each host the same values (`plan-site.ts`), and writes them as YAML (`write-site.ts`). What can't carry over is noted.
import { validateSite } from '@trueup/language/check/validate-site';
import { sourceFiles } from '@trueup/language/site/site-files';
import { TrueupError } from '@trueup/shared/errors';
import { formatNote, type Note } from './ansible-inventory.ts';
import { planSite } from './plan-site.ts';
import { readSources } from './read-sources.ts';
import { writeSite } from './write-site.ts';

export interface Imported {
  /** A site in one YAML file. */
  text: string;
  hosts: number;
  groups: number;
  /** All that was left out, or that means something else in a site. */
  notes: Note[];
}

/** Turns an Ansible inventory into a site in which each host has the same groups and values. */
export function importAnsible(location: string): Imported {
  const inventory = readSources(location);
  const plan = planSite(inventory);
  if (plan.groups.length + plan.data.size === 0) {
    const causes = [...inventory.notes.values()].map(formatNote);
    throw new TrueupError('empty-inventory', [`${location} holds nothing that can be imported.`, ...causes].join('\n'));
  }
  const text = writeSite(plan, inventory, location);
  const result = validateSite(sourceFiles(new Map([['site.yaml', { bytes: Buffer.from(text), executable: false }]])));
  if ('errors' in result) {
    throw new TrueupError('invalid-inventory', `A site can't hold ${location}: ${result.errors[0]?.message}`);
  }
  return { text, hosts: plan.hosts.size, groups: plan.groups.length, notes: [...inventory.notes.values()] };
}
