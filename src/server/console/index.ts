import { Hono } from "hono";
import type { RequestContext, ServerEnv, Services } from "../context.js";
import { ASSETS, type Asset } from "./assets/index.js";
import { scriptAt } from "./assets/page-scripts.js";
import { approvePage, submitApproval } from "./pages/approve.js";
import { auditPage, environmentAuditPage, VERIFY_FORM } from "./pages/audit.js";
import { auditExport } from "./pages/audit-export.js";
import { changeRoute } from "./pages/change.js";
import { credentialPage } from "./pages/credential.js";
import { definitionPage } from "./pages/definition.js";
import { diffPage } from "./pages/diff.js";
import { CREATE_FORM, checkText, createPage, EDIT_FORM, editPage, submitCreation, submitEdit } from "./pages/edit.js";
import { type EnvironmentVisit, inEnvironment } from "./pages/environment.js";
import { environmentsPage } from "./pages/environments.js";
import { leakPage, submitLeak } from "./pages/leak.js";
import { leasesPage, submitLeases } from "./pages/leases.js";
import { overviewPage } from "./pages/overview.js";
import { problemsPage } from "./pages/problems.js";
import { reportFile, reportPage } from "./pages/report.js";
import { DECISION_FORM, requestPage } from "./pages/request.js";
import { OPEN_REQUEST_FORM, openRequestPage, requestsPage } from "./pages/requests.js";
import { revisionsPage } from "./pages/revisions.js";
import { rotatePage, submitRotation } from "./pages/rotate.js";
import { rotationsPage } from "./pages/rotations.js";
import { SCHEDULE_FORM, schedulesPage } from "./pages/schedules.js";
import { SECRET_FORM, secretPage, submitSecret } from "./pages/secret.js";
import { PERSON_FORM, sessionsPage } from "./pages/sessions.js";
import { signInPage, submitSignIn, submitSignOut } from "./pages/sign-in.js";
import { submitCheck, summaryPage } from "./pages/summary.js";
import { TOKEN_FORM, tokensPage } from "./pages/tokens.js";
import { revealValue, valuesPage } from "./pages/values.js";
import { typedFormRoute } from "./typed-form.js";
import { type Answer, type Handler, privateRoute, publicRoute } from "./visit.js";

const ENVIRONMENT = "/env/:project/:name";

/**
 * The console: pages that the server renders, and forms that post to the address of their page. It is mounted at the
 * root and has no wildcard route, which would slow every request of the APIs.
 */
export function consoleRoutes(services: Services): Hono<ServerEnv> {
  const routes = new Hono<ServerEnv>();
  for (const asset of ASSETS) routes.get(asset.path, (c) => serveAsset(c, asset));

  const within = (answer: (visit: EnvironmentVisit) => Promise<Answer>): Handler =>
    privateRoute(services, async (visit) => answer(await inEnvironment(visit)));
  return routes
    .get("/assets/scripts/:file", async (c) => serveAsset(c, await scriptAt(c.req.path)))
    .get(
      "/sign-in",
      publicRoute(services, (c) => signInPage(c, services)),
    )
    .post(
      "/sign-in",
      publicRoute(services, (c) => submitSignIn(c, services)),
    )
    .post(
      "/sign-out",
      publicRoute(services, (c) => submitSignOut(c, services)),
    )
    .get("/", privateRoute(services, overviewPage))
    .get("/problems", privateRoute(services, problemsPage))
    .get("/environments", privateRoute(services, environmentsPage))
    .get("/environments/new", privateRoute(services, createPage))
    .post("/environments/new", changeRoute(services, CREATE_FORM, submitCreation))
    .post("/check", (c) => checkText(c, services))
    .get("/requests", privateRoute(services, requestsPage))
    .get("/requests/:id", privateRoute(services, requestPage))
    .post("/requests/:id", typedFormRoute(services, DECISION_FORM))
    .get("/open-request", privateRoute(services, openRequestPage))
    .post("/open-request", typedFormRoute(services, OPEN_REQUEST_FORM))
    .get("/leases", privateRoute(services, leasesPage))
    .post("/leases", privateRoute(services, submitLeases))
    .get("/tokens", privateRoute(services, tokensPage))
    .post("/tokens", typedFormRoute(services, TOKEN_FORM))
    .get("/sessions", privateRoute(services, sessionsPage))
    .post("/sessions", typedFormRoute(services, PERSON_FORM))
    .get("/audit", privateRoute(services, auditPage))
    .get("/audit/export", privateRoute(services, auditExport))
    .get("/report", privateRoute(services, reportPage))
    .get("/report/file", privateRoute(services, reportFile))
    .post("/audit", typedFormRoute(services, VERIFY_FORM))
    .get(ENVIRONMENT, within(summaryPage))
    .post(ENVIRONMENT, within(submitCheck))
    .get(`${ENVIRONMENT}/definition`, within(definitionPage))
    .get(`${ENVIRONMENT}/edit`, within(editPage))
    .post(`${ENVIRONMENT}/edit`, changeRoute(services, EDIT_FORM, submitEdit))
    .get(`${ENVIRONMENT}/secret`, within(secretPage))
    .post(`${ENVIRONMENT}/secret`, changeRoute(services, SECRET_FORM, submitSecret))
    .get(`${ENVIRONMENT}/values`, within(valuesPage))
    .post(`${ENVIRONMENT}/values`, within(revealValue))
    .get(`${ENVIRONMENT}/revisions`, within(revisionsPage))
    .get(`${ENVIRONMENT}/diff`, within(diffPage))
    .get(`${ENVIRONMENT}/rotations`, within(rotationsPage))
    .get(`${ENVIRONMENT}/rotate`, within(rotatePage))
    .post(`${ENVIRONMENT}/rotate`, within(submitRotation))
    .get(`${ENVIRONMENT}/credential`, within(credentialPage))
    .get(`${ENVIRONMENT}/leak`, within(leakPage))
    .post(`${ENVIRONMENT}/leak`, within(submitLeak))
    .get(`${ENVIRONMENT}/approve`, within(approvePage))
    .post(`${ENVIRONMENT}/approve`, within(submitApproval))
    .get(`${ENVIRONMENT}/schedules`, within(schedulesPage))
    .post(`${ENVIRONMENT}/schedules`, typedFormRoute(services, SCHEDULE_FORM))
    .get(`${ENVIRONMENT}/audit`, privateRoute(services, environmentAuditPage));
}

function serveAsset(c: RequestContext, asset: Asset | undefined): Response | Promise<Response> {
  if (!asset) return c.notFound();
  return c.body(asset.text, 200, { "Content-Type": asset.type, "Cache-Control": "max-age=31536000, immutable" });
}
