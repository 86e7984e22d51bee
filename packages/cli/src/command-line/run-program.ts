import { type Command, CommanderError } from 'commander';
import { reportError } from '../terminal/report-error.ts';

/** Nothing calls process.exit, which would cut off output that a slow pipe has not taken yet. */
export async function runProgram(build: (words: string[]) => Command | Promise<Command>): Promise<void> {
  const words = process.argv.slice(2);
  let json = false;
  try {
    const program = await build(words);
    program.hook('preAction', (_program, command) => {
      json = command.opts().json === true;
    });
    await program.parseAsync(words, { from: 'user' });
  } catch (error) {
    process.exitCode = error instanceof CommanderError ? error.exitCode : 1;
    if (!(error instanceof CommanderError)) reportError(error, json);
  }
}
