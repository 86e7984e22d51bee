import { suggest } from '@trueup/language/site/wording';
import type { Output } from '@trueup/shared/api/changes';
import { TrueupError } from '@trueup/shared/errors';
import type { Command } from 'commander';
import { connect } from '../../api/client.ts';
import { examples, type JsonFlag, jsonOption } from '../../command-line/options.ts';
import { printResult } from '../../terminal/output.ts';
import { DetailedError } from '../../terminal/report-error.ts';
import { table } from '../../terminal/table.ts';
import type { Text } from '../../terminal/text.ts';
import { stateText } from '../../views/states.ts';
import { valueLines } from '../../views/values.ts';

export function define(command: Command): void {
  command
    .description("List the site's outputs, or print the value of one. That fails while the output waits.")
    .argument('[name]', 'The output to print.')
    .addOption(jsonOption())
    .addHelpText('after', examples('trueup output', 'trueup output web_addresses'))
    .action(async (name: string | undefined, flags: JsonFlag) => {
      const { outputs } = await connect(command).call('GET /namespaces/:namespace/outputs');
      if (name === undefined) printResult(flags, { outputs }, () => outputLines(outputs));
      else printResult(flags, readyOutput(outputs, name), ({ value }) => valueLines(value));
      if (name === undefined && outputs.some(({ status }) => status === 'failed')) process.exitCode = 1;
    });
}

function outputLines(outputs: Output[]): Text[] {
  if (outputs.length === 0) return ['The site has no outputs.'];
  return table(outputs, {
    OUTPUT: ({ name }) => name,
    STATUS: ({ status }) => stateText(status),
    VALUE: ({ status, value, message }) => (status === 'ready' ? JSON.stringify(value ?? null) : message),
  });
}

function readyOutput(outputs: Output[], name: string): Output {
  const output = outputs.find((each) => each.name === name);
  if (!output) {
    const known = outputs.map((each) => each.name);
    throw new TrueupError('no-such-output', `The site has no output "${name}".${suggest(name, known)}`);
  }
  if (output.status === 'ready') return output;
  const verdict = output.status === 'failed' ? 'failed' : 'is not ready';
  throw new DetailedError(`output-${output.status}`, `The output "${name}" ${verdict}: ${output.message}`, output);
}
