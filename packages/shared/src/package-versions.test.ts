import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { describeWith } from '../../../test/support/requirements.ts';
import { comparePackageVersions, compareRpmVersions, isVersionBelow } from './package-versions.ts';

test.each([
  ['1:3.0.7-27.el9', '3.0.14', true],
  ['1:3.0.14-1.el9', '3.0.14', false],
  ['1:3.0.7-27.el9', '0:3.0.14', false],
  ['3.0.14-1', '1:3.0.7', true],
  ['3.0.14-1~deb12u1', '3.0.14-1~deb12u2', true],
])('whether %s is below %s', (installed, bound, expected) => {
  expect(isVersionBelow(installed, bound)).toBe(expected);
});

test.each([
  ['5.14.0-427.el9', '5.14.0-427.13.1.el9_4', true],
  ['5.14.0-427.13.1.el9_4', '5.14.0-427.el9', false],
  ['1:3.0.7-27.el9', '3.0.14', true],
  ['0:2.0-beta1', '2.0', false],
  ['2.0~rc1-1', '2.0', true],
])('whether the rpm %s is below %s', (installed, bound, expected) => {
  expect(isVersionBelow(installed, bound, 'rpm')).toBe(expected);
});

describeWith(['dpkg'], 'package versions', () => {
  test('are ordered as dpkg orders them', () => {
    const made = fc.sample(fc.stringMatching(/^([01]:)?[019][01a.+~]{0,5}(-[1a~+]{1,3})?$/), { seed: 1, numRuns: 150 });
    const versions = [...made, '3.0.11-1~deb12u1', '3.0.11-1', '3.0.9-1', '1.1.1w-0+deb11u1', '1.1.1-9'].sort(
      comparePackageVersions,
    );
    const pairs = versions.slice(1).map((later, index) => [versions[index], later]);
    const input = pairs.map(([a, b]) => `${a} ${comparePackageVersions(a, b) === 0 ? 'eq' : 'lt'} ${b}\n`).join('');

    const disputed = execFileSync(
      'sh',
      ['-c', 'while read -r line; do dpkg --compare-versions $line || echo "$line"; done'],
      { input },
    );

    expect(disputed.toString()).toBe('');
  });
});

describeWith(['rpm'], 'rpm versions', () => {
  test('are ordered as rpm orders them', () => {
    const made = fc.sample(fc.stringMatching(/^([01]:)?[019][01aB._~^]{0,5}-[1a][1a._~]{0,3}$/), {
      seed: 1,
      numRuns: 150,
    });
    const versions = [...made, '5.14.0-427.el9', '5.14.0-427.13.1.el9_4', '1.01-1', '1_1-1'].sort(compareRpmVersions);
    const pairs = versions.slice(1).map((later, index) => [versions[index], later]);
    const questions = pairs.flatMap(([a, b]) => ['--eval', `%{lua:print(rpm.vercmp('${a}', '${b}'))}`]);

    const answers = execFileSync('rpm', questions).toString().trim().split('\n').map(Number);

    expect(answers).toEqual(pairs.map(([a, b]) => Math.sign(compareRpmVersions(a, b))));
  });
});
