// The known ways from one principal to another, as published by Rhino Security Labs, Bishop Fox, NCC Group (PMapper)
// and Datadog (pathfinding.cloud). Where a way takes further calls that a victim may make unasked, such as starting a
// function that was changed, only the call that does the harm is listed.

export function prefixed(service: string, ...names: string[]): string[] {
  return names.map((name) => `${service}:${name}`);
}

/** By the service that takes a role: the actions with which a caller who may pass it chooses what is done under it. */
export const LAUNCHES: Record<string, readonly string[]> = {
  "lambda.amazonaws.com": prefixed("lambda", "CreateFunction", "UpdateFunctionConfiguration"),
  "ec2.amazonaws.com": [
    ...prefixed("ec2", "RunInstances", "RequestSpotInstances", "RequestSpotFleet", "CreateFleet"),
    ...prefixed("ec2", "AssociateIamInstanceProfile", "ReplaceIamInstanceProfileAssociation"),
    ...prefixed("autoscaling", "CreateLaunchConfiguration", "CreateAutoScalingGroup", "UpdateAutoScalingGroup"),
    ...prefixed("elasticmapreduce", "RunJobFlow"),
    ...prefixed("elasticbeanstalk", "CreateEnvironment"),
    ...prefixed("batch", "CreateComputeEnvironment"),
    ...prefixed("imagebuilder", "CreateInfrastructureConfiguration"),
    ...prefixed("iam", "AddRoleToInstanceProfile"),
  ],
  "ecs-tasks.amazonaws.com": [
    ...prefixed("ecs", "RunTask", "StartTask", "CreateService", "UpdateService", "RegisterTaskDefinition"),
    ...prefixed("batch", "RegisterJobDefinition"),
  ],
  "pods.eks.amazonaws.com": prefixed("eks", "CreatePodIdentityAssociation", "UpdatePodIdentityAssociation"),
  "cloudformation.amazonaws.com": prefixed(
    "cloudformation",
    "CreateStack",
    "UpdateStack",
    "CreateChangeSet",
    "CreateStackSet",
    "UpdateStackSet",
  ),
  "codebuild.amazonaws.com": prefixed("codebuild", "CreateProject", "UpdateProject", "StartBuild"),
  "codepipeline.amazonaws.com": prefixed("codepipeline", "CreatePipeline", "UpdatePipeline"),
  "glue.amazonaws.com": prefixed("glue", "CreateDevEndpoint", "CreateJob", "UpdateJob", "CreateSession"),
  "sagemaker.amazonaws.com": prefixed(
    "sagemaker",
    "CreateNotebookInstance",
    "CreateTrainingJob",
    "CreateProcessingJob",
  ),
  "datapipeline.amazonaws.com": prefixed("datapipeline", "PutPipelineDefinition"),
  "states.amazonaws.com": prefixed("states", "CreateStateMachine", "UpdateStateMachine", "TestState"),
  "scheduler.amazonaws.com": prefixed("scheduler", "CreateSchedule", "UpdateSchedule"),
  "events.amazonaws.com": prefixed("events", "PutTargets"),
  "pipes.amazonaws.com": prefixed("pipes", "CreatePipe", "UpdatePipe"),
  "ssm.amazonaws.com": prefixed(
    "ssm",
    "StartAutomationExecution",
    "CreateActivation",
    "RegisterTaskWithMaintenanceWindow",
  ),
  "apigateway.amazonaws.com": prefixed("apigateway", "PUT", "POST", "PATCH"),
  "tasks.apprunner.amazonaws.com": prefixed("apprunner", "CreateService", "UpdateService"),
  "bedrock-agentcore.amazonaws.com": prefixed("bedrock-agentcore", "CreateCodeInterpreter", "CreateAgentRuntime"),
  "amplify.amazonaws.com": prefixed("amplify", "CreateApp", "UpdateApp"),
  "rolesanywhere.amazonaws.com": prefixed("rolesanywhere", "CreateProfile", "UpdateProfile"),
  "credentials.iot.amazonaws.com": prefixed("iot", "CreateRoleAlias", "UpdateRoleAlias"),
};

export interface WorkloadKind {
  type: string;
  noun: string;
  /** The path of the input that names its role. It may lead into JSON text, to a named entry of a list, or with `*` to all. */
  role: string[];
  /** It cannot be made without one. */
  needsRole: boolean;
  service: string;
  /** Actions on it that need no `iam:PassRole`. */
  controls: string[];
  /** It stands for the instances that it launches, whose ids no stack has. */
  isFleet?: boolean;
}

const NEEDS_ROLE = /^(lambda|codebuild|glue|sagemaker|sfn|scheduler|eks)\./;

function kind(type: string, noun: string, role: string, service: string, controls: string[] = []): WorkloadKind {
  return {
    type,
    noun,
    role: role.split("."),
    needsRole: NEEDS_ROLE.test(type),
    service: `${service}.amazonaws.com`,
    controls,
  };
}

const ON_INSTANCES = [
  ...prefixed("ssm", "SendCommand", "StartSession", "CreateAssociation"),
  ...prefixed("ec2-instance-connect", "SendSSHPublicKey", "SendSerialConsoleSSHPublicKey"),
  ...prefixed("ec2", "ModifyInstanceAttribute"),
];

function fleet(type: string, role: string): WorkloadKind {
  return { ...kind(type, "instance launched from", role, "ec2", ON_INSTANCES), isFleet: true };
}

export const WORKLOADS: readonly WorkloadKind[] = [
  kind(
    "lambda.Function",
    "function",
    "role",
    "lambda",
    prefixed("lambda", "UpdateFunctionCode", "UpdateFunctionConfiguration", "AddPermission"),
  ),
  kind("ec2.Instance", "instance", "iamInstanceProfile", "ec2", ON_INSTANCES),
  ...["iamInstanceProfile.name", "iamInstanceProfile.arn"].flatMap((role) => [
    kind("ec2.LaunchTemplate", "launch template", role, "ec2", prefixed("ec2", "CreateLaunchTemplateVersion")),
    fleet("ec2.LaunchTemplate", role),
  ]),
  fleet("ec2.LaunchConfiguration", "iamInstanceProfile"),
  fleet("ec2.SpotInstanceRequest", "iamInstanceProfile"),
  fleet("eks.NodeGroup", "nodeRoleArn"),
  kind("ecs.TaskDefinition", "task", "taskRoleArn", "ecs-tasks", prefixed("ecs", "ExecuteCommand")),
  kind(
    "codebuild.Project",
    "build project",
    "serviceRole",
    "codebuild",
    prefixed("codebuild", "StartBuild", "StartBuildBatch", "UpdateProject"),
  ),
  kind(
    "cloudformation.Stack",
    "CloudFormation stack",
    "iamRoleArn",
    "cloudformation",
    prefixed("cloudformation", "UpdateStack", "CreateChangeSet"),
  ),
  kind("glue.Job", "Glue job", "roleArn", "glue", prefixed("glue", "UpdateJob", "StartJobRun")),
  kind("glue.DevEndpoint", "Glue endpoint", "roleArn", "glue", prefixed("glue", "UpdateDevEndpoint")),
  kind(
    "sagemaker.NotebookInstance",
    "notebook",
    "roleArn",
    "sagemaker",
    prefixed("sagemaker", "CreatePresignedNotebookInstanceUrl", "UpdateNotebookInstance"),
  ),
  kind("sfn.StateMachine", "state machine", "roleArn", "states", prefixed("states", "UpdateStateMachine")),
  kind(
    "apprunner.Service",
    "App Runner service",
    "instanceConfiguration.instanceRoleArn",
    "tasks.apprunner",
    prefixed("apprunner", "UpdateService"),
  ),
  ...[
    "containerProperties.jobRoleArn",
    "ecsProperties.taskProperties.*.taskRoleArn",
    "nodeProperties.nodeRangeProperties.*.container.jobRoleArn",
  ].map((role) => kind("batch.JobDefinition", "Batch job", role, "ecs-tasks", prefixed("batch", "SubmitJob"))),
  kind(
    "elasticbeanstalk.Environment",
    "Beanstalk environment",
    "settings.IamInstanceProfile.value",
    "ec2",
    prefixed("elasticbeanstalk", "UpdateEnvironment"),
  ),
  fleet("elasticbeanstalk.Environment", "settings.IamInstanceProfile.value"),
  ...["iamServiceRoleArn", "computeRoleArn"].map((role) =>
    kind("amplify.App", "Amplify app", role, "amplify", prefixed("amplify", "UpdateApp")),
  ),
  kind("scheduler.Schedule", "schedule", "target.roleArn", "scheduler"),
  kind("eks.PodIdentityAssociation", "pod association", "roleArn", "pods.eks"),
];

/** Each gives a way to sign in as a user. */
export const CREDENTIALS: readonly string[] = prefixed(
  "iam",
  "CreateAccessKey",
  "CreateLoginProfile",
  "UpdateLoginProfile",
);

/** Each decides whose signature a SAML provider takes. */
export const PROVIDER_CHANGES: readonly string[] = prefixed("iam", "UpdateSAMLProvider", "CreateSAMLProvider");

/** Each gives someone a permission set of IAM Identity Center, or the sign-in of a user who has one. */
export const ASSIGNMENTS: readonly string[] = [
  "sso:CreateAccountAssignment",
  ...prefixed("sso-directory", "AddMemberToGroup", "CreateBearerToken", "UpdatePassword"),
  "identitystore:CreateGroupMembership",
];

/** Each adds to what a permission set allows. */
export const PERMISSION_SET_CHANGES: readonly string[] = prefixed(
  "sso",
  "PutInlinePolicyToPermissionSet",
  "AttachManagedPolicyToPermissionSet",
  "AttachCustomerManagedPolicyReferenceToPermissionSet",
);

/** Every action of a step from one principal to another, other than a change of policies. */
export const STEP_ACTIONS: readonly string[] = [
  ...prefixed("sts", "AssumeRole"),
  ...prefixed("iam", "PassRole", "UpdateAssumeRolePolicy", "CreateRole", "CreateUser"),
  ...CREDENTIALS,
  ...PROVIDER_CHANGES,
  ...ASSIGNMENTS,
  ...Object.values(LAUNCHES).flat(),
  ...WORKLOADS.flatMap(({ controls }) => controls),
];

/** Each decides what a managed policy says. */
export const POLICY_VERSIONS: readonly string[] = prefixed("iam", "CreatePolicyVersion", "SetDefaultPolicyVersion");

/** By service: the actions that change whom a resource's own policy admits. */
export const REWRITES: Record<string, readonly string[]> = {
  s3: prefixed("s3", "PutBucketPolicy"),
  dynamodb: prefixed("dynamodb", "PutResourcePolicy"),
  sqs: prefixed("sqs", "SetQueueAttributes", "AddPermission"),
  sns: prefixed("sns", "SetTopicAttributes", "AddPermission"),
  ssm: prefixed("ssm", "PutResourcePolicy"),
  lambda: prefixed("lambda", "AddPermission"),
  kms: prefixed("kms", "PutKeyPolicy", "CreateGrant"),
  secretsmanager: prefixed("secretsmanager", "PutResourcePolicy"),
  ecr: prefixed("ecr", "SetRepositoryPolicy"),
};
