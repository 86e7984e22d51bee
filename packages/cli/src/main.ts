import { CommanderError } from 'commander';
import { buildProgram } from './command-line/program.ts';
import { reportError } from './terminal/report-error.ts';

const words = process.argv.slice(2);
let json = false;

// Nothing calls process.exit, which would cut off output that a slow pipe has not taken yet.
try {
  const program = await buildProgram((name) => words.includes(name));
  program.hook('preAction', (_program, command) => {
    json = command.opts().json === true;
  });
  await program.parseAsync(words, { from: 'user' });
} catch (error) {
  process.exitCode = error instanceof CommanderError ? error.exitCode : 1;
  if (!(error instanceof CommanderError)) reportError(error, json);
}
