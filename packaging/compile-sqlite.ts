// A native module needs the glibc that it was compiled against. So that a package runs on older systems than its
// builder, better-sqlite3 can be compiled again, by a compiler that brings an older glibc of its own.
import { execFileSync } from 'node:child_process';
import { cp, writeFile } from 'node:fs/promises';
import { TrueupError } from '@trueup/shared/errors';
import { inProject, runTool } from './tools.ts';

/** Compiles in `folder`, with the compilers that CC and CXX name, and returns the module's file. */
export async function compileSqlite(folder: string): Promise<string> {
  const { CC, CXX } = process.env;
  if (!CC || !CXX) throw new TrueupError('no-compiler', '--compile-sqlite needs CC and CXX. See docs/install.md.');
  for (const part of ['binding.gyp', 'deps', 'src']) {
    await cp(inProject(`node_modules/better-sqlite3/${part}`), `${folder}/${part}`, { recursive: true });
  }
  // conda-forge's GCC has whatever it links look for libraries in the compiler's folder. Its built-in rules don't.
  await writeFile(`${folder}/specs`, execFileSync('sh', ['-c', '$CXX -dumpspecs']));
  // The compiler's C++ library is newer than a host's, so what is used of it goes into the module.
  const LDFLAGS = `-specs=${folder}/specs -static-libstdc++ -static-libgcc`;
  await runTool('node-gyp', ['rebuild', '--release', '--jobs', 'max'], { cwd: folder, env: { LDFLAGS } });
  return `${folder}/build/Release/better_sqlite3.node`;
}
