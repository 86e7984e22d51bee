import { expandRanges } from '@trueup/language/inventory/host-patterns';
import { escaped, quote } from '@trueup/language/site/wording';
import { TrueupError } from '@trueup/shared/errors';
import type { Json } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';

/** `undefined` stands for a value that is set, but can't be carried over. */
export type Variables = Map<string, Json | undefined>;

export interface Layered {
  name: string;
  /** From the inventory itself. */
  variables: Variables;
  /** From group_vars/ or host_vars/. */
  filed: Variables;
}

export interface AnsibleGroup extends Layered {
  /** As they were written, so that ranges stay ranges. */
  patterns: Set<string>;
  children: Set<AnsibleGroup>;
  parents: Set<AnsibleGroup>;
  priority: number;
}

export interface AnsibleHost extends Layered {
  /** Those that list it, without `all` and `ungrouped`. */
  groups: Set<AnsibleGroup>;
}

export interface Spot {
  file: string;
  line?: number;
}

export interface Note extends Spot {
  message: string;
}

/** Ansible sets these itself, whatever an inventory says. */
const reserved =
  /^(ansible_(diff_mode|config_file|facts|forks|inventory_sources|limit|playbook_python|run_tags|skip_tags|verbosity|version)|inventory_(dir|file|hostname|hostname_short)|groups|group_names|omit|playbook_dir|__proto__)$/;

export function formatNote({ file, line, message }: Note): string {
  return `${escaped(file)}${line === undefined ? '' : `:${line}`}  ${message}`;
}

export function refusal(spot: Spot, message: string): TrueupError {
  return new TrueupError('invalid-inventory', formatNote({ ...spot, message }));
}

/** An inventory as Ansible holds it, with notes on all that a site can't hold in the same way. */
export class AnsibleInventory {
  readonly groups = new Map<string, AnsibleGroup>();
  readonly hosts = new Map<string, AnsibleHost>();
  readonly all = this.group('all');
  readonly ungrouped = this.group('ungrouped');
  /** Texts that were marked `!unsafe`. */
  readonly unsafe = new Set<string>();
  readonly notes = new Map<string, Note>();
  private listed = 0;

  note({ file, line }: Spot, message: string): undefined {
    const note = { file, ...(line === undefined ? {} : { line }), message };
    this.notes.set(formatNote(note), note);
  }

  group(name: string): AnsibleGroup {
    const group = this.groups.get(name) ?? {
      name,
      variables: new Map(),
      filed: new Map(),
      patterns: new Set(),
      children: new Set(),
      parents: new Set(),
      priority: 1,
    };
    this.groups.set(name, group);
    return group;
  }

  addChild(parent: AnsibleGroup, child: AnsibleGroup, spot: Spot): void {
    if (parent === this.all && child !== this.all) return;
    if ([parent, child].some((group) => group === this.all || group === this.ungrouped)) {
      throw refusal(spot, `${quote(child.name)} can't be a child of ${quote(parent.name)}. Remove it.`);
    }
    parent.children.add(child);
    child.parents.add(parent);
  }

  /** Takes a name or a range, with or without a port, and gives the hosts that it stands for. */
  addHosts(written: string, group: AnsibleGroup, spot: Spot): AnsibleHost[] {
    const [, address = written, port] = /^(.*[^:]):(\d+)$/.exec(written) ?? [];
    const pattern = address.replaceAll('[:', '[0:');
    if (!/^[A-Za-z0-9][\w.-]{0,252}$/.test(pattern.replace(/\[\w+:\w+(:\d+)?\]/g, '0'))) {
      this.note(spot, `The host ${quote(written)} was left out: a name has only letters, digits, "_", "." and "-".`);
      return [];
    }
    const isImplicit = group === this.all || group === this.ungrouped;
    if (!isImplicit) group.patterns.add(pattern);
    return this.expand(pattern, spot).map((name) => {
      // As in Ansible, a port counts only where the host first appears.
      const variables: Variables = new Map(port && Number(port) > 0 ? [['ansible_port', Number(port)]] : []);
      const host = this.hosts.get(name) ?? { name, variables, filed: new Map(), groups: new Set() };
      this.hosts.set(name, host);
      if (!isImplicit) host.groups.add(group);
      return host;
    });
  }

  /** As in Ansible, a host that shares its name with a group gives its variables to the group. */
  setVariable(owner: Layered, key: string, value: Json | undefined, spot: Spot): void {
    const group = this.groups.get(owner.name);
    if (group === undefined || key !== 'ansible_group_priority') {
      if (this.isCarried(key, spot)) (group ?? owner).variables.set(key, value);
      return;
    }
    group.priority = Math.trunc(typeof value === 'object' ? Number.NaN : Number(value));
    if (Number.isNaN(group.priority)) throw refusal(spot, 'ansible_group_priority must be a whole number.');
  }

  isCarried(key: string, spot: Spot): boolean {
    if (reserved.test(key)) this.note(spot, `The variable ${quote(key)} was left out: that name is reserved.`);
    return !reserved.test(key);
  }

  private expand(pattern: string, spot: Spot): string[] {
    let names: string[];
    try {
      names = expandRanges(pattern);
    } catch (error) {
      throw error instanceof TrueupError ? refusal(spot, error.message) : error;
    }
    this.listed += names.length;
    if (this.hosts.size > limits.importedHosts || this.listed > limits.siteRangeNames) {
      const most = `${limits.importedHosts} hosts, or lists hosts more than ${limits.siteRangeNames} times`;
      throw refusal(spot, `The inventory has more than ${most}.`);
    }
    return names;
  }
}
