import { compareText } from '@trueup/shared/json';

function comparePart(a: string, b: string): number {
  const [numberA, numberB] = [/^\d+$/.test(a), /^\d+$/.test(b)];
  if (numberA && numberB) return Number(BigInt(a) - BigInt(b));
  return numberA === numberB ? compareText(a, b) : numberA ? -1 : 1;
}

function compareParts(a: string[], b: string[]): number {
  for (const [index, part] of a.slice(0, b.length).entries()) {
    const order = comparePart(part, b[index] ?? '');
    if (order !== 0) return order;
  }
  return a.length - b.length;
}

/** Runs of digits compare as numbers. A `~` sorts before everything and `N:` is an epoch, as in Debian's versions. */
function compareLoosely(a: string, b: string): number {
  const partsOf = (version: string): string[] =>
    (/^\d+:/.test(version) ? version : `0:${version}`).match(/\d+|[a-z]+|~/gi) ?? [];
  const [left, right] = [partsOf(a), partsOf(b)];
  for (let index = 0; index < Math.max(left.length, right.length); index++) {
    const [x, y] = [left[index], right[index]];
    if (x === y) continue;
    if (x === '~' || y === '~') return x === '~' ? -1 : 1;
    const order = x === undefined ? -1 : y === undefined ? 1 : comparePart(x, y);
    if (order !== 0) return order;
  }
  return 0;
}

function readSemantic(version: string): { release: string[]; early: string[] } {
  const [, release, early] = /^(\d+\.\d+\.\d+)(?:-([\w.-]+))?(?:\+[\w.-]+)?$/.exec(version) ?? [];
  if (release === undefined) throw new Error(`"${version}" is not a semantic version.`);
  return { release: release.split('.'), early: early?.split('.') ?? [] };
}

export function compareVersions(a: string, b: string, scheme: string): number {
  if (a === '' || b === '') throw new Error("A version can't be empty.");
  if (['', 'loose', 'strict'].includes(scheme)) return compareLoosely(a, b);
  if (scheme !== 'semver' && scheme !== 'semantic') throw new Error(`It has no version_type "${scheme}".`);
  const [left, right] = [readSemantic(a), readSemantic(b)];
  const bothEarly = left.early.length > 0 && right.early.length > 0;
  return (
    compareParts(left.release, right.release) ||
    (bothEarly ? compareParts(left.early, right.early) : right.early.length - left.early.length)
  );
}
