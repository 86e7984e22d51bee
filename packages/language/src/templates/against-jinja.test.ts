import { execFileSync, spawnSync } from 'node:child_process';
import { expect, test } from 'vitest';
import { describeUnlessMissing } from '../../../../test/support/requirements.ts';
import { ansibleGrammar, commonGrammar, generateCase } from '../../../../test/support/template-generator.ts';
import { temporaryFolder } from '../../../../test/support/temporary-folder.ts';
import { place, scopeOf, templatesOf } from './template-set.fixture.ts';

const python = '/usr/bin/python3';
const [first, count] = [Number(process.env.TEMPLATE_SEED ?? 0), Number(process.env.TEMPLATE_CASES ?? 200)];

/** Each defines `render(case)`, with the whitespace rules of Ansible's template module. */
const withJinja = `
from jinja2 import ChainableUndefined, DictLoader, Environment
def render(case):
    loader = DictLoader(case['files'])
    environment = Environment(loader=loader, trim_blocks=True, keep_trailing_newline=True, undefined=ChainableUndefined)
    environment.filters['to_json'] = json.dumps
    return environment.from_string(case['source']).render(case['names'])
`;
const withAnsible = `
from ansible.parsing.dataloader import DataLoader
from ansible.template import Templar
from ansible.template.native_helpers import ansible_concat
from jinja2 import DictLoader
def render(case):
    environment = Templar(DataLoader()).environment
    environment.loader = DictLoader(case['files'])
    environment.keep_trailing_newline = True
    environment.concat = ansible_concat
    return ''.join(map(str, environment.from_string(case['source']).generate({**environment.globals, **case['names']})))
`;
const main = `
def attempt(case):
    try:
        return render(case)
    except Exception as error:
        return {'error': repr(error)}
json.dump([attempt(case) for case in json.load(sys.stdin)], sys.stdout)
`;

for (const [name, module, grammar, renderer] of [
  ['python3-jinja2', 'jinja2', commonGrammar, withJinja],
  ['ansible-core', 'ansible', ansibleGrammar, withAnsible],
] as const) {
  const missing = spawnSync(python, ['-c', `import ${module}`]).status === 0 ? [] : [name];
  describeUnlessMissing(missing, `generated templates give what ${name} gives`, () => {
    test('byte for byte', () => {
      const cases = Array.from({ length: count }, (_, index) => generateCase(grammar, first + index));
      const output = execFileSync(python, ['-c', `import json, sys\n${renderer}${main}`], {
        input: JSON.stringify(cases),
        env: { ...process.env, HOME: temporaryFolder(), LC_ALL: 'C.UTF-8' },
        maxBuffer: 2 ** 30,
      });
      const expected = JSON.parse(String(output));
      const differences = cases.flatMap(({ source, files, names }, index) => {
        const { value, failure } = templatesOf({ ...files, main: source }).renderFile('main', place, scopeOf(names));
        const [ours, theirs] = [value ?? failure, expected[index]];
        // Ansible's own super() and self.NAME() fail on a block that prints a number.
        const isAnsibleFault = /expected str instance/.test(theirs.error) && /extends/.test(source);
        return ours === theirs || isAnsibleFault ? [] : [{ seed: first + index, source, files, ours, theirs }];
      });
      const [shortest] = differences.sort((a, b) => a.source.length - b.source.length);
      expect(differences.length, JSON.stringify(shortest)).toBe(0);
    });
  });
}
