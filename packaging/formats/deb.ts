import { chmod, lstat } from 'node:fs/promises';
import path from 'node:path';
import { hookScript, type Output, type PackageDescription, packageVersion, writeTree } from '../description.ts';
import { librariesOf } from '../libraries.ts';
import { runTool, withScratchFolder } from '../tools.ts';
import { debianDependencies } from './debian-dependencies.ts';

const architectures: Record<string, string> = { x64: 'amd64', arm: 'armhf', ppc64: 'ppc64el' };

export async function writeDeb(description: PackageDescription, { outDir, level }: Output): Promise<string> {
  const { name, summary, details, home, files, hooks } = description;
  const version = packageVersion(description.version);
  const architecture = architectures[process.arch] ?? process.arch;
  const file = path.resolve(outDir, `${name}_${version}_${architecture}.deb`);
  const depends = [...debianDependencies(await librariesOf(files)), ...description.depends];
  const scripts = {
    preinst: hookScript({ 'install | upgrade': hooks.beforeInstall }),
    postinst: hookScript({ configure: hooks.afterInstall }),
    prerm: hookScript({ remove: hooks.beforeRemove }),
    postrm: hookScript({ remove: hooks.afterRemove, purge: hooks.purge }),
  };
  await withScratchFolder(async (tree) => {
    await writeTree(tree, { ...files, [`/usr/share/doc/${name}/copyright`]: { link: `${home}/LICENSES` } });
    let bytes = 0;
    for (const each of Object.keys(files)) bytes += (await lstat(path.join(tree, each))).size;
    const control = `Package: ${name}
Version: ${version}
Architecture: ${architecture}
Maintainer: Trueup
Installed-Size: ${Math.ceil(bytes / 1024)}
Depends: ${depends.join(', ')}
Section: admin
Priority: optional
Description: ${summary}
${details.replace(/^/gm, ' ')}
`;
    await writeTree(tree, { '/DEBIAN/control': { text: control } });
    for (const [script, text] of Object.entries(scripts)) {
      if (!text) continue;
      await writeTree(tree, { [`/DEBIAN/${script}`]: { text: `#!/bin/sh\n${text}` } });
      await chmod(`${tree}/DEBIAN/${script}`, 0o755);
    }
    const compression = level === 0 ? ['-Znone'] : ['-Zgzip', `-z${level}`];
    await runTool('dpkg-deb', ['--root-owner-group', ...compression, '--build', tree, file]);
  });
  return file;
}
