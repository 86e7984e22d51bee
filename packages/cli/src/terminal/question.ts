import { createInterface } from 'node:readline';
import { Writable } from 'node:stream';
import { TrueupError } from '@trueup/shared/errors';
import { stderr } from './output.ts';
import { render } from './text.ts';

/** Ctrl-D gives an empty answer. */
function readAnswer(prompt: string, output: NodeJS.WritableStream, terminal: boolean): Promise<string> {
  const reader = createInterface({ input: process.stdin, output, terminal });
  return new Promise((resolve) => {
    const unanswered = (): void => {
      output.write('\n');
      resolve('');
    };
    reader.once('close', unanswered);
    reader.question(prompt, (answer) => {
      resolve(answer.trim());
      reader.off('close', unanswered).close();
    });
  });
}

/** Returns only if the user agrees. With no terminal to ask on, it refuses with `refusal`. */
export async function confirm(question: string, refusal: string): Promise<void> {
  if (!process.stdin.isTTY) throw new TrueupError('not-confirmed', refusal);
  const answer = await readAnswer(`${render(question, false)} [y/N] `, process.stderr, false);
  if (!/^y(es)?$/i.test(answer)) throw new TrueupError('not-confirmed', 'Cancelled. Nothing was changed.');
}

/** Asks without showing what is typed, or reads all of stdin when that is no terminal. */
export async function readHidden(prompt: string): Promise<string> {
  if (!process.stdin.isTTY) return Buffer.concat(await process.stdin.toArray()).toString();
  const answer = readAnswer('', new Writable({ write: (_chunk, _encoding, done) => done() }), true);
  stderr.write(prompt);
  return answer.finally(() => stderr.write('\n'));
}
