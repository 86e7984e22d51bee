/**
 * An upgrade of Trueup must change no host by itself. So a correction that would change a converged machine waits for
 * the next apply: a revision records the level of the release that applied it, its policies carry that level, and the
 * corrected code asks for it. docs/upgrading.md lists what each level corrects.
 */
export const currentLevel = 2;

/** The level of a revision or a policy that names none. */
export const firstLevel = 1;

export function isAtLevel({ level = firstLevel }: { level?: number }, least: number): boolean {
  return level >= least;
}
