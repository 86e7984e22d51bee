/** A tilde sorts before the end of the text, which sorts before letters, which sort before everything else. */
function weight(character: string | undefined): number {
  if (character === undefined) return 0;
  if (character === '~') return -1;
  return character.charCodeAt(0) + (/[A-Za-z]/.test(character) ? 0 : 256);
}

function comparePart(a: string, b: string): number {
  const [ours, theirs] = [a, b].map((text) => [...text.matchAll(/(\D*)(\d*)/g)]) as [
    RegExpExecArray[],
    RegExpExecArray[],
  ];
  for (let run = 0; run < Math.max(ours.length, theirs.length); run++) {
    const [, ourText = '', ourDigits = ''] = ours[run] ?? [];
    const [, theirText = '', theirDigits = ''] = theirs[run] ?? [];
    for (let at = 0; at < Math.max(ourText.length, theirText.length); at++) {
      const difference = weight(ourText[at]) - weight(theirText[at]);
      if (difference !== 0) return difference;
    }
    if (BigInt(ourDigits) !== BigInt(theirDigits)) return BigInt(ourDigits) < BigInt(theirDigits) ? -1 : 1;
  }
  return 0;
}

function partsOf(version: string): string[] {
  const [, epoch = '', upstream = '', revision = ''] = /^(?:(\d+):)?(.*?)(?:-([^-]*))?$/s.exec(version) ?? [];
  return [epoch, upstream, revision];
}

/** Orders `[epoch:]version[-revision]` as dpkg does. */
export function comparePackageVersions(a: string, b: string): number {
  const theirs = partsOf(b);
  return partsOf(a).reduce((order, part, index) => order || comparePart(part, theirs[index] ?? ''), 0);
}

/** From the oldest: a tilde, the end of the text, a caret, letters, a number. */
function rpmRank(run = ''): number {
  return [/^~/, /^$/, /^\^/, /^[A-Za-z]/, /^\d/].findIndex((kind) => kind.test(run));
}

function compareRpmPart(a: string, b: string): number {
  const [ours = [], theirs = []] = [a, b].map((text): string[] => text.match(/\d+|[A-Za-z]+|[~^]/g) ?? []);
  for (let at = 0; at < Math.max(ours.length, theirs.length); at++) {
    const difference = rpmRank(ours[at]) - rpmRank(theirs[at]);
    if (difference !== 0) return difference;
    const [our = '', their = ''] = [ours[at], theirs[at]].map((run = '') => (/^\d/.test(run) ? BigInt(run) : run));
    if (our !== their) return our < their ? -1 : 1;
  }
  return 0;
}

/** Orders `[epoch:]version-release` as rpm does. Unlike dpkg, it takes `427.13.1.el9_4` to be newer than `427.el9`. */
export function compareRpmVersions(a: string, b: string): number {
  const theirs = partsOf(b);
  return partsOf(a).reduce((order, part, index) => order || compareRpmPart(part || '0', theirs[index] || '0'), 0);
}

export type VersionOrder = 'dpkg' | 'rpm';

export const versionOrders = { dpkg: comparePackageVersions, rpm: compareRpmVersions };

/** Advisories leave epochs out, so a bound without one ignores the installed epoch: 1:3.0.7 is below 3.0.14. */
export function isVersionBelow(installed: string, bound: string, order: VersionOrder = 'dpkg'): boolean {
  const epoch = /^\d+:/;
  const version = epoch.test(bound) ? installed : installed.replace(epoch, '');
  // To rpm, a bound without a release stands for every release.
  const compared = order === 'rpm' && !bound.includes('-') ? version.replace(/-[^-]*$/, '') : version;
  return versionOrders[order](compared, bound) < 0;
}
