import { abortCommand } from './abort.js';
import { callCommand } from './call.js';
import { canaryCommand } from './canary.js';
import { devCommand } from './dev.js';
import { attachCommand } from './attach.js';
import { historyCommand } from './history.js';
import { inspectCommand } from './inspect.js';
import { orderCommand } from './order.js';
import { pushCommand } from './push.js';
import { rollbackCommand } from './rollback.js';
import { runCommand } from './run.js';
import { serveCommand } from './serve.js';
import { execute, newProgram } from './shared/execute.js';
import { statusCommand } from './status.js';
import { storeCommand } from './store.js';
import { superviseCommand } from './supervise.js';
import { targetCommand } from './target.js';
import { tokenCommand } from './token.js';

const program = newProgram();

program.commandsGroup('Run:');
program.addCommand(devCommand());
program.addCommand(superviseCommand());
program.addCommand(serveCommand());
program.addCommand(runCommand());

program.commandsGroup('Change code:');
program.addCommand(pushCommand());
program.addCommand(canaryCommand());
program.addCommand(rollbackCommand());

program.commandsGroup('Look:');
program.addCommand(statusCommand());
program.addCommand(historyCommand());
program.addCommand(attachCommand());
program.addCommand(inspectCommand());

program.commandsGroup('Operate:');
program.addCommand(callCommand());
program.addCommand(abortCommand());
program.addCommand(orderCommand());
program.addCommand(targetCommand());
program.addCommand(tokenCommand());
program.addCommand(storeCommand());

await execute(program);
