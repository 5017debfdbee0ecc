#!/bin/sh
# Keeps the variable in a file that Terraform loads by itself, so that your own runs agree.
set -eu
terraform apply -auto-approve -input=false -var "instance_type=$1"
printf 'instance_type = "%s"\n' "$1" > forebandit.auto.tfvars
