import { execFile, spawnSync } from 'node:child_process';
import path from 'node:path';
import { promisify } from 'node:util';
import { beforeAll } from 'vitest';
import { describeUnlessMissing } from './requirements.ts';
import { type Build, buildIn, thisBuild } from './trueup-command.ts';

export interface Release extends Build {
  version: string;
  commit: string;
  /** The level of the revisions that its server stores. */
  level: number;
}

/** Every release, oldest first. Add each new one here, and test/upgrade holds all later commits to it. */
const released = [{ version: '0.1.0', commit: '54792ae19feb6d45fc9abd21fd883ecd9881bb4e', level: 1 }];

const releases: Release[] = released.map((release) => ({
  ...release,
  // The SQLite addon and the code cache fit only the Node that made them.
  ...buildIn(path.join(thisBuild.folder, '.cache/releases', `${release.commit}-${process.version}`)),
}));

/** Long enough to compile SQLite, which a release needs once the checkout has moved to another version. */
const buildTimeoutMs = 20 * 60_000;

function describeWithRelease(release: Release, name: string, suite: (release: Release) => void): void {
  const { status } = spawnSync('git', ['cat-file', '-e', `${release.commit}^{tree}`], { cwd: thisBuild.folder });
  const missing = status === 0 ? [] : [`git, and commit ${release.commit.slice(0, 7)} in the history of this checkout`];
  describeUnlessMissing(missing, `${name} (release ${release.version})`, () => {
    beforeAll(async () => {
      await promisify(execFile)(path.join(import.meta.dirname, 'build-release'), [release.commit, release.folder]);
    }, buildTimeoutMs);
    suite(release);
  });
}

/**
 * A suite that runs once for each release, which is built first. In a fleet, `fleet.join(name, labels, release)` starts
 * its agent, `fleet.trueupOf(release)` is its `trueup`, and `startFleet({ build: release })` runs all of it.
 */
export function describeWithEachRelease(name: string, suite: (release: Release) => void): void {
  for (const release of releases) describeWithRelease(release, name, suite);
}
