import path from 'node:path';
import { type Output, type PackageDescription, writeTree } from '../description.ts';
import { runTool, withScratchFolder } from '../tools.ts';

/** Holds the package's own folder. Its name has no version, because the bootstrap looks for it by architecture alone. */
export async function writeTarball({ name, home, files }: PackageDescription, { outDir, level }: Output) {
  const file = path.resolve(outDir, `${name}-linux-${process.arch}.tar.gz`);
  await withScratchFolder(async (tree) => {
    await writeTree(tree, files);
    const flags = ['--owner=0', '--group=0', '--numeric-owner', '--sort=name', '-I', `gzip -n -${level || 1}`];
    await runTool('tar', [...flags, '-cf', file, '-C', path.join(tree, path.dirname(home)), path.basename(home)]);
  });
  return file;
}
