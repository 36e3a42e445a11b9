// child/ runs inside the app's process. It takes sockets from the supervisor, and reports on requests.
// This file runs before the app's entry.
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
