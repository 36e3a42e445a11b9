/** Runs before the app's entry, in the app's process. */
import { isMainThread } from 'node:worker_threads';
import { linkVariable } from '../messages.js';
import { obeySupervisor } from './commands.js';
import { takeOverListen } from './listen.js';
import { endWithSupervisor } from './supervisor.js';
import { refuseCluster, reportFirstSpawn, warnOfUdp } from './unsupported.js';

const flag = process.env[linkVariable];
if (flag && isMainThread && process.send) {
  // The app's own children inherit the environment and, through fork(), the flags.
  delete process.env[linkVariable];
  process.execArgv = process.execArgv.filter((argument) => argument !== flag);
  endWithSupervisor();
  takeOverListen();
  refuseCluster();
  warnOfUdp();
  reportFirstSpawn();
  obeySupervisor();
}
