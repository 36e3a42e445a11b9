// `rootswap push` without the other commands. dist/ has it as one file, since loading its parts would take a
// fifth of a small push. It runs no user's code, so nothing can meet two copies of a class.
import { pushCommand } from './push.js';
import { execute, newProgram } from './shared/execute.js';

await execute(newProgram().addCommand(pushCommand()));
