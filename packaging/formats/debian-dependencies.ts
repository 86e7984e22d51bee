// dpkg knows packages and not libraries. dpkg-shlibdeps would name the versions of the builder's own release, which
// older hosts don't have although the binaries run there.
import { TrueupError } from '@trueup/shared/errors';
import { compareVersions, type Libraries, newest } from '../libraries.ts';

const glibcParts = /^(libc|libm|libdl|librt|libpthread|libutil|libresolv|ld-linux.*|ld64)\.so\./;

/** For each family of symbol versions: the last one that each release of GCC has. */
const gccReleases = {
  GLIBCXX: [
    ['3.4.21', '5.2'],
    ['3.4.25', '8'],
    ['3.4.26', '9'],
    ['3.4.28', '10.2'],
    ['3.4.29', '11'],
    ['3.4.30', '12'],
    ['3.4.32', '13.2'],
    ['3.4.33', '14'],
    ['3.4.34', '15'],
  ],
  CXXABI: [
    ['1.3.9', '5.2'],
    ['1.3.11', '8'],
    ['1.3.12', '9'],
    ['1.3.13', '11'],
    ['1.3.14', '13'],
    ['1.3.15', '14'],
  ],
} as const;

const unknown = (what: string): TrueupError =>
  new TrueupError('unknown-library', `A binary needs ${what}, and it is not known which Debian package has that.`);

function libstdcxx(libraries: Libraries): string {
  const releases = Object.entries(gccReleases).map(([family, table]) => {
    const needed = newest(libraries, family) ?? '0';
    const release = table.find(([last]) => compareVersions(needed, last) <= 0)?.[1];
    if (!release) throw unknown(`${family}_${needed}`);
    return release;
  });
  return `libstdc++6 (>= ${releases.sort(compareVersions).at(-1)})`;
}

function glibc(libraries: Libraries): string {
  // Packed relocations are the one feature whose symbol version has no number.
  const isPacked = libraries.get('libc.so.6')?.has('GLIBC_ABI_DT_RELR');
  const versions = [newest(libraries, 'GLIBC') ?? '2', isPacked ? '2.36' : '2'];
  return `libc6 (>= ${versions.sort(compareVersions).at(-1)})`;
}

export function debianDependencies(libraries: Libraries): string[] {
  const packages = [...libraries.keys()].map((name) => {
    if (glibcParts.test(name)) return glibc(libraries);
    if (name === 'libstdc++.so.6') return libstdcxx(libraries);
    if (name === 'libgcc_s.so.1') return 'libgcc-s1 | libgcc1';
    if (name === 'libatomic.so.1') return 'libatomic1';
    throw unknown(name);
  });
  return [...new Set(packages)].sort();
}
