import { writeFileSync } from 'node:fs';
import path from 'node:path';
import { codeOf, TrueupError } from '@trueup/shared/errors';
import { makeFolders } from '@trueup/shared/make-folders';
import type { Command } from 'commander';
import { formatNote } from '../../ansible/ansible-inventory.ts';
import { importAnsible } from '../../ansible/import-ansible.ts';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { printResult, warn } from '../../terminal/output.ts';
import { count, systemReason } from '../../terminal/wording.ts';

export function define(command: Command): void {
  const example = examples('trueup import ansible inventory/hosts --out site');
  command
    .description("Turn another tool's inventory into a site.")
    .addHelpText('after', example)
    .command('ansible')
    .description('Write the groups, hosts and variables of an Ansible inventory, and list what was left out.')
    .argument('<inventory>', 'An INI or YAML file, or a folder. group_vars/ and host_vars/ beside it are read too.')
    .requiredOption('--out <site>', 'A folder, which gets inventory.yaml, or a .yaml file. Nothing is overwritten.')
    .addOption(jsonOption())
    .addHelpText('after', example)
    .action((inventory: string, flags: JsonFlag & { out: string }) => {
      const { text, hosts, groups, notes } = importAnsible(inventory);
      const file = /\.ya?ml$/i.test(flags.out) ? flags.out : path.join(flags.out, 'inventory.yaml');
      writeNew(file, text);
      for (const note of notes) warn(formatNote(note));
      printResult(flags, { file, hosts, groups, notes }, () => [
        `Wrote ${file}: ${count(hosts, 'host')} in ${count(groups, 'group')}.`,
        ...(notes.length > 0 ? [`Its first lines list ${count(notes.length, 'thing')} to look into.`] : []),
      ]);
    });
}

function writeNew(file: string, text: string): void {
  try {
    makeFolders(path.dirname(file));
    writeFileSync(file, text, { flag: 'wx' });
  } catch (error) {
    const fix = codeOf(error) === 'EEXIST' ? ' Move it away, or name another --out.' : '';
    throw new TrueupError('cannot-import', `Can't write ${file}: ${systemReason(error)}.${fix}`);
  }
}
