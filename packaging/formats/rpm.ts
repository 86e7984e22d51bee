import { copyFile, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { hookScript, type Output, type PackageDescription, packageVersion, writeTree } from '../description.ts';
import { type Libraries, librariesOf } from '../libraries.ts';
import { runTool, withScratchFolder } from '../tools.ts';

const architectures: Record<string, string> = { x64: 'x86_64', arm64: 'aarch64', arm: 'armv7hl', ppc64: 'ppc64le' };

export const rpmArchitecture = (nodeName: string): string => architectures[nodeName] ?? nodeName;

/** In the form in which rpm's own generator names what a library provides. */
function requirements(libraries: Libraries): string[] {
  const is64Bit = process.arch !== 'arm';
  return [...libraries].flatMap(([name, versions]) => [
    is64Bit ? `${name}()(64bit)` : name,
    ...[...versions].map((version) => `${name}(${version})${is64Bit ? '(64bit)' : ''}`),
  ]);
}

function fileList({ home, files }: PackageDescription): string[] {
  const folders = new Set<string>();
  for (const file of Object.keys(files)) {
    for (let at = path.dirname(file); `${at}/`.startsWith(`${home}/`); at = path.dirname(at)) folders.add(at);
  }
  return [
    ...[...folders].map((folder) => `%dir "${folder}"`),
    ...Object.keys(files).map((file) => `${file === `${home}/LICENSES` ? '%license ' : ''}"${file}"`),
  ];
}

function specOf(description: PackageDescription, libraries: Libraries): string {
  const { name, version, summary, details, depends, hooks } = description;
  // A script's argument is the number of versions that will be left. So only 0 is a removal.
  const scripts = {
    pre: hookScript({ '*': hooks.beforeInstall }),
    post: hookScript({ '*': hooks.afterInstall }),
    preun: hookScript({ 0: hooks.beforeRemove }),
    postun: hookScript({ 0: hooks.afterRemove }),
  };
  return `Name: ${name}
Version: ${packageVersion(version)}
Release: 1
Summary: ${summary}
License: Apache-2.0
AutoReqProv: no
${[...requirements(libraries), ...depends].map((one) => `Requires: ${one}`).join('\n')}

%description
${details}

%install
mkdir -p "%{buildroot}"
cp -al "%{_topdir}/tree/." "%{buildroot}"

${Object.entries(scripts)
  .flatMap(([section, text]) => (text ? [`%${section}\n${text.replaceAll('%', '%%')}`] : []))
  .join('\n')}
%files
%defattr(-, root, root, 755)
${fileList(description).join('\n')}
`;
}

export async function writeRpm(description: PackageDescription, { outDir, level }: Output): Promise<string> {
  const architecture = rpmArchitecture(process.arch);
  const file = path.resolve(outDir, `${description.name}-${packageVersion(description.version)}-1.${architecture}.rpm`);
  const spec = specOf(description, await librariesOf(description.files));
  await withScratchFolder(async (folder) => {
    await writeTree(`${folder}/tree`, description.files);
    await writeFile(`${folder}/package.spec`, spec);
    const macros = {
      _topdir: folder,
      _tmppath: folder,
      _dbpath: `${folder}/database`,
      _rpmdir: folder,
      _rpmfilename: 'package.rpm',
      _buildhost: 'trueup',
      // What rpm 4.14 reads, whichever rpm builds. FIPS mode refuses MD5, so files are digested with SHA-256.
      _rpmformat: '4',
      _binary_payload: `w${level}.gzdio`,
      _binary_filedigest_algorithm: '8',
      // The binaries go in as they are. Links by build id would clash between two packages that carry the same Node.
      __spec_install_post: '%{nil}',
      debug_package: '%{nil}',
      _build_id_links: 'none',
    };
    const defines = Object.entries(macros).flatMap(([macro, value]) => ['--define', `${macro} ${value}`]);
    // With another home, the builder's own macros play no part.
    await runTool('rpmbuild', ['-bb', '--quiet', '--nodeps', '--target', architecture, ...defines, 'package.spec'], {
      cwd: folder,
      env: { HOME: folder, XDG_CONFIG_HOME: folder },
    });
    await copyFile(`${folder}/package.rpm`, file);
  });
  return file;
}
