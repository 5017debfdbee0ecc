variable "instance_type" {
  description = "Set by forebandit tick --apply."
  type        = string
}

# Stands for your own resource, such as an aws_launch_template.
resource "terraform_data" "fleet" {
  input = var.instance_type
}

output "instance_type" {
  value = terraform_data.fleet.output
}
