import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import path from 'node:path';
import { decodeText } from '@trueup/language/site/decode-text';
import { codeOf, messageOf, TrueupError } from '@trueup/shared/errors';
import { compareText } from '@trueup/shared/json';
import { limits } from '@trueup/shared/limits';
import { AnsibleInventory, type Layered, refusal } from './ansible-inventory.ts';
import { readIni } from './read-ini.ts';
import { parseAnsibleYaml, readYaml, variablesOf } from './read-yaml.ts';

/** In the order in which Ansible tries them. */
const yamlExtensions = ['', '.yml', '.yaml', '.json'];
const skippedInFolders = /(\.(pyc|pyo|swp|bak|rpm|md|txt|rst|orig|ini|cfg|retry)|~)$/;
const exportIt = 'Save what it gives with "ansible-inventory --list --yaml --export", and import that.';

function isFolder(location: string): boolean {
  return statSync(location).isDirectory();
}

class SourceReader {
  readonly inventory = new AnsibleInventory();
  private bytes = 0;
  private entries = 0;

  source(location: string, depth = 0): void {
    if (!isFolder(location)) {
      this.inventoryFile(location);
      return;
    }
    for (const name of this.list(location, depth)) {
      const file = path.join(location, name);
      if (skippedInFolders.test(name))
        this.inventory.note({ file }, 'Left out: in a folder, Ansible skips this ending.');
      else if (!/^(group_vars|host_vars)$/.test(name) || depth > 0) this.nested(file, depth);
    }
  }

  /** Of `web`, `web.yml`, `web.yaml` and `web.json`, Ansible reads only the first that exists. */
  variableFolder(folder: string, owners: ReadonlyMap<string, Layered>): void {
    if (!existsSync(folder) || !isFolder(folder)) return;
    const names = new Set(this.list(folder, 0));
    const unread = new Set(names);
    for (const owner of owners.values()) {
      const name = yamlExtensions.map((extension) => owner.name + extension).find((each) => names.has(each));
      if (name === undefined) continue;
      unread.delete(name);
      this.variables(path.join(folder, name), owner, 1);
    }
    for (const name of unread) {
      const message = 'Left out, as Ansible does: the inventory has nothing of this name, or another file came first.';
      this.inventory.note({ file: path.join(folder, name) }, message);
    }
  }

  private nested(file: string, depth: number): void {
    if (!/^(group_vars|host_vars|vars_plugins)$/.test(path.basename(file))) this.source(file, depth + 1);
    else this.inventory.note({ file }, "Left out: only group_vars and host_vars at the inventory's top are read.");
  }

  private list(folder: string, depth: number): string[] {
    const names = readdirSync(folder).filter((name) => !name.startsWith('.'));
    this.entries += names.length;
    if (depth > limits.siteDepth || this.entries > limits.importedHosts) {
      const most = `${limits.siteDepth} folders deep, or has over ${limits.importedHosts} files`;
      throw refusal({ file: folder }, `The inventory is over ${most}. Is this a link to a folder above it?`);
    }
    return names.sort(compareText);
  }

  private text(file: string): string | undefined {
    const stats = statSync(file);
    this.bytes += stats.size;
    if (!stats.isFile()) throw refusal({ file }, 'This is not a regular file.');
    if (this.bytes > limits.siteYamlBytes)
      throw refusal({ file }, `The inventory is over ${limits.siteYamlBytes} bytes.`);
    const bytes = readFileSync(file);
    if (stats.mode & 0o111 && ['#!', '\x7fE'].includes(bytes.toString('latin1', 0, 2))) {
      return this.inventory.note({ file }, `Left out, and not run: this is a dynamic inventory. ${exportIt}`);
    }
    const decoded = decodeText(bytes);
    if ('problem' in decoded) throw refusal({ file, line: decoded.line }, decoded.problem);
    if (!decoded.text.startsWith('$ANSIBLE_VAULT')) return decoded.text;
    return this.inventory.note({ file }, 'Left out: this file is a vault. Store its values with "trueup secret set".');
  }

  private inventoryFile(file: string): void {
    const extension = path.extname(file).toLowerCase();
    const text = this.text(file);
    if (text === undefined) return;
    const yaml = yamlExtensions.includes(extension) ? parseAnsibleYaml(file, text) : undefined;
    if (yaml instanceof TrueupError && extension !== '' && !/^\[\S+\]$/m.test(text)) throw yaml;
    const parsed = yaml instanceof TrueupError ? undefined : yaml;
    const top = parsed?.root?.kind === 'map' ? parsed.root.entries : undefined;
    if (extension === '.toml' || top?.has('_meta') || top?.get('plugin')?.node.kind === 'scalar') {
      this.inventory.note({ file }, `Left out: this is a dynamic inventory, or needs a plugin. ${exportIt}`);
    } else if (parsed && (top || !parsed.root)) {
      readYaml(parsed, this.inventory);
    } else {
      readIni(file, text, this.inventory);
    }
  }

  private variables(location: string, owner: Layered, depth: number): void {
    if (isFolder(location)) {
      for (const name of this.list(location, depth)) {
        const file = path.join(location, name);
        const isRead = !name.endsWith('~') && (isFolder(file) ? [''] : yamlExtensions).includes(path.extname(name));
        if (isRead) this.variables(file, owner, depth + 1);
        else this.inventory.note({ file }, 'Left out: Ansible skips this ending.');
      }
      return;
    }
    const yaml = parseAnsibleYaml(location, this.text(location) ?? '');
    if (yaml instanceof TrueupError) throw yaml;
    for (const { key, value, spot } of variablesOf(yaml, this.inventory)) {
      if (this.inventory.isCarried(key, spot)) owner.filed.set(key, value);
    }
  }
}

/** Reads an inventory file or folder, with the group_vars/ and host_vars/ beside it. It runs nothing. */
export function readSources(location: string): AnsibleInventory {
  const reader = new SourceReader();
  const { inventory } = reader;
  try {
    reader.source(location);
    const base = isFolder(location) ? location : path.dirname(location);
    for (const [name, owners] of [['group_vars', inventory.groups] as const, ['host_vars', inventory.hosts] as const]) {
      reader.variableFolder(path.join(base, name), owners);
      const file = path.join(base, '..', name);
      if (existsSync(file))
        inventory.note({ file }, 'Left out: it belongs to a playbook. Move it beside the inventory.');
    }
  } catch (error) {
    if (error instanceof TrueupError || codeOf(error) === undefined) throw error;
    throw new TrueupError('inventory-unreadable', `Can't read the inventory: ${messageOf(error)}.`);
  }
  return inventory;
}
