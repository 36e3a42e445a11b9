import { setTimeout as sleep } from 'node:timers/promises';
import { Command } from 'commander';
import { messageOf } from '../model/errors.js';
import type { Logger } from '../model/logger.js';
import type { Orchestrator, OrchestratorOptions } from '../orchestrator/api/orchestrator.js';
import { setting } from './shared/connect.js';
import { stopRequested } from './shared/exit.js';
import {
  addHostOptions,
  describeLocal,
  earlierLocal,
  type HostFlags,
  orchestratorOptions,
  startOrchestrator,
  toggle,
} from './shared/hosting.js';
import { defaultDataDir, type Local, writeLocal } from './shared/local.js';
import { escapeControls, print, printJson, style } from './shared/output.js';

const defaultPort = 7070;
const leadPollMs = 250;

interface Flags extends HostFlags {
  logLevel: string;
  local?: boolean;
  ticket?: boolean;
}

/** Keeps the project's commands pointed here. Returns a function that says this orchestrator has stopped. */
async function announce(orchestrator: Orchestrator, options: OrchestratorOptions, logger: Logger) {
  const { dataDir = defaultDataDir } = options;
  const earlier = earlierLocal(dataDir);
  const stopping = new AbortController();
  let local: Local | undefined;
  const save = async (next: Promise<Local> | Local): Promise<void> => {
    try {
      writeLocal(dataDir, (local = await next));
    } catch (error) {
      logger.warn({ reason: messageOf(error) }, 'commands run here will need --url and --token');
    }
  };
  const onceLeading = async (): Promise<void> => {
    while (!orchestrator.leads) await sleep(leadPollMs, undefined, { signal: stopping.signal });
    await save(describeLocal(orchestrator, options, earlier));
  };
  // A standby cannot make tokens. Those of an earlier start lead a command on to the leader.
  const standsBy = !orchestrator.leads;
  if (standsBy && earlier && !earlier.running)
    await save({ ...earlier, running: true, url: orchestrator.url! });
  const announced = onceLeading().catch(() => {});
  if (!standsBy) await announced;
  return async (): Promise<void> => {
    stopping.abort();
    await announced;
    if (local && earlierLocal(dataDir)?.url === local.url) await save({ ...local, running: false });
  };
}

async function serve(flags: Flags): Promise<void> {
  const stopped = stopRequested();
  const { pino } = await import('pino');
  const logger = pino(
    { level: flags.logLevel },
    { write: (line) => process.stderr.write(escapeControls(line)) },
  );
  // Node prints warnings, such as the database driver's, as plain text, which would break the JSON lines.
  process.removeAllListeners('warning');
  process.on('warning', ({ name, message }) => logger.warn({ warning: name }, message));
  const port = flags.port ?? (flags.socket === undefined ? defaultPort : undefined);
  const options = { ...orchestratorOptions(flags), port, logger };
  const orchestrator = await startOrchestrator(options);
  try {
    const withdraw = flags.local === false ? undefined : await announce(orchestrator, options, logger);
    const { url, leads } = orchestrator;
    const inspectorUrl =
      flags.ticket === false ? orchestrator.inspectorUrl?.split('#')[0] : orchestrator.inspectorUrl;
    if (flags.json) printJson({ url, inspectorUrl, leads });
    else {
      print('Orchestrator  ', style('bold', url!), leads ? '' : ' (standing by)');
      if (inspectorUrl) print('Inspector     ', style('cyan', inspectorUrl));
    }
    logger.info({ signal: await stopped }, 'stopping');
    await withdraw?.();
  } finally {
    await orchestrator.close();
  }
}

export function serveCommand(): Command {
  const levels = ['debug', 'info', 'warn', 'error', 'silent'];
  const command = new Command('serve')
    .description('run an orchestrator until SIGTERM')
    .option('--json', 'print its addresses as JSON')
    .addOption(setting('--log-level <level>', 'JSON lines on standard error').choices(levels).default('info'))
    .addOption(toggle('local', 'leave its address and tokens in the data directory (default: yes)'))
    .addOption(toggle('ticket', "print the inspector's address with an operator's ticket (default: yes)"));
  return addHostOptions(command, `${defaultPort}, or none with --socket`).action(serve);
}
