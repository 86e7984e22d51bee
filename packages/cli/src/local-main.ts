// The entry of dist/local.cjs, which holds `trueup local` and no other command.
import { bareProgram } from './command-line/bare-program.ts';
import { runProgram } from './command-line/run-program.ts';
import { define } from './commands/local.ts';

void runProgram(() => {
  const program = bareProgram();
  define(program.command('local'));
  return program;
});
