import { currentLevel, firstLevel } from '@trueup/shared/level';
import { expect, test } from 'vitest';
import { place, scopeOf, templatesOf } from '../template-set.fixture.ts';

const renderAt = (level: number, source: string) => templatesOf({}, level).renderText(source, place, scopeOf({}));

test.for([
  ['{{ 12 ** 0.7 }}', 5.69412336751626],
  ['{{ 1.1 ** 3 }}', 1.3310000000000004],
  ['{{ 12 ** 0.7 - 13 ** 0.7 }}', -0.3281483522385127],
  ['{{ (8 ** (1 / 3)) | int }}', 2],
] as const)('%s gives what Python gives, but fails in a revision of release 0.1.0', ([source, value]) => {
  expect(renderAt(currentLevel, source)).toMatchObject({ value });
  expect(renderAt(firstLevel, source).failure?.message).toContain('last digit');
});

test.for([
  ['{{ 1.5 ** 3 }}', 3.375],
  ['{{ (12 ** 0.7) | round(6) }}', 5.694123],
] as const)('%s has no digit in doubt, and is the same at every level', ([source, value]) => {
  for (const level of [firstLevel, currentLevel]) expect(renderAt(level, source)).toMatchObject({ value });
});
