export { stopSandboxes as default } from "./global-setup.ts";
