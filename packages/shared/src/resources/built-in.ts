import { block } from './block.ts';
import { check } from './check.ts';
import { directory } from './directory.ts';
import { exec } from './exec.ts';
import { file } from './file.ts';
import { line } from './line.ts';
import type { ResourceType } from './resource-type.ts';
import { symlink } from './symlink.ts';

const definitions: ResourceType[] = [
  file,
  directory,
  symlink,
  line,
  block,
  exec,
  check,
  // One line per type, in the order of the reference page.
];

export const builtInTypes: ReadonlyMap<string, ResourceType> = new Map(definitions.map((each) => [each.type, each]));
