// Small deb and rpm repositories, built on the machine that runs the tests.
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';

export const repositoryTools = ['dpkg-deb', 'dpkg-scanpackages', 'gpg', 'rpmbuild', 'createrepo_c', 'modifyrepo_c'];

export interface TestDeb {
  name: string;
  version?: string;
  /** Further lines of the control file. */
  control?: string;
  /** By path in the package. `DEBIAN/postinst` is a script. */
  files?: Record<string, string>;
}

const shell = (script: string, cwd: string) => execFileSync('sh', ['-ec', script], { cwd, stdio: 'pipe' }).toString();

function write(file: string, text: string): void {
  mkdirSync(path.dirname(file), { recursive: true, mode: 0o755 });
  writeFileSync(file, text, { mode: text.startsWith('#!') ? 0o755 : 0o644 });
}

/** Makes `folder` a flat apt repository with no signature, for a source that is trusted. `scratch` is for the work. */
export function buildDebSuite(folder: string, scratch: string, packages: TestDeb[], suite = 'test'): void {
  mkdirSync(folder, { recursive: true });
  for (const { name, version = '1.0', control = '', files = {} } of packages) {
    const fields = `Package: ${name}\nVersion: ${version}\nArchitecture: all\nMaintainer: Trueup\nDescription: A test\n`;
    for (const [file, text] of Object.entries({ ...files, 'DEBIAN/control': fields + control })) {
      write(path.join(scratch, `${name}_${version}`, file), text);
    }
  }
  shell(
    `for tree in '${scratch}'/*_*; do dpkg-deb -Znone --root-owner-group --build "$tree" . >&2; done
    dpkg-scanpackages --multiversion . >Packages
    printf 'Suite: ${suite}\\nDate: %s\\nSHA256:\\n %s %s Packages\\n' "$(date -Ru -d yesterday)" \\
      "$(sha256sum <Packages | cut -c 1-64)" "$(stat -c %s Packages)" >Release`,
    folder,
  );
}

/** The same with a signature. It returns the armoured key. */
export function buildDebRepository(folder: string, scratch: string, packages: TestDeb[]): string {
  buildDebSuite(folder, scratch, packages);
  return shell(
    `mv Release '${scratch}'
    export GNUPGHOME='${scratch}/keys'; mkdir -m 700 "$GNUPGHOME"
    trap 'gpgconf --kill gpg-agent' EXIT
    gpg="gpg --batch --faked-system-time $(date +%s -d yesterday)!"
    $gpg --passphrase '' --quick-generate-key tests@example.test ed25519 sign never
    $gpg --clearsign --output InRelease '${scratch}/Release'
    gpg --armor --export`,
    folder,
  );
}

export function buildRpmRepository(
  folder: string,
  scratch: string,
  packages: { name: string; version?: string; tags?: string }[],
): void {
  mkdirSync(folder, { recursive: true });
  for (const { name, version = '1.0', tags: more = '' } of packages) {
    const tags = `Name: ${name}\nVersion: ${version}\nRelease: 1\nBuildArch: noarch\nSummary: A test\nLicense: None\n`;
    const spec = `${tags}${more}%description\nA test\n%files\n`;
    write(path.join(scratch, `${name}-${version}.spec`), spec);
  }
  const macros = [`_topdir ${scratch}`, `_dbpath ${scratch}/db`, `_rpmdir ${folder}`];
  shell(
    `rpmbuild -bb ${macros.map((each) => `--define '${each}'`).join(' ')} '${scratch}'/*.spec; createrepo_c .`,
    folder,
  );
}

/** Gives an rpm repository an advisory that marks this version as a security update. */
export function addSecurityAdvisory(folder: string, scratch: string, name: string, version: string): void {
  const rpm = `<package name="${name}" version="${version}" release="1" epoch="0" arch="noarch"><filename/></package>`;
  const advisory = `<update type="security"><id>TEST-1</id><pkglist><collection>${rpm}</collection></pkglist></update>`;
  write(path.join(scratch, 'updateinfo.xml'), `<?xml version="1.0"?><updates>${advisory}</updates>`);
  shell(`modifyrepo_c '${scratch}/updateinfo.xml' repodata`, folder);
}
