import { expect, test } from 'vitest';
import { describeWithEachRelease } from '../support/releases.ts';
import { fullGrammar, generateCase } from '../support/template-generator.ts';
import { compareWith, releasedEngine } from './templates.fixture.ts';

const [first, count] = [Number(process.env.TEMPLATE_SEED ?? 0), Number(process.env.TEMPLATE_CASES ?? 1500)];

describeWithEachRelease('generated templates', (release) => {
  test('give the same values, read the same things, and fail in the same places', async () => {
    const Released = await releasedEngine(release.folder);
    let rendered = 0;
    for (let seed = first; seed < first + count; seed++) {
      const generated = generateCase(fullGrammar, seed);
      const outcome = compareWith(Released, generated, seed % 2 === 0);
      expect(outcome.difference, `Seed ${seed}: ${JSON.stringify(generated)}`).toBeUndefined();
      rendered += Number(outcome.rendered);
    }
    expect(rendered).toBeGreaterThan(count / 2);
  });
});
